/* The Quartz accelerator's one instruction, simulated: convolution, bias and ReLU, in NCHW.
 * `bias` may be null. The padding is the same on both sides, so it follows from the sizes. */
#include <stdint.h>

/* Counts the calls, so that a caller can see that the accelerator did the work. */
int64_t quartz_calls;

static void quartz_conv2d_relu(void *image_data, void *weight_data, void *bias_data, void *out_data, int64_t batch,
                               int64_t channels, int64_t height, int64_t width, int64_t filters, int64_t rows,
                               int64_t columns, int64_t out_height, int64_t out_width) {
    const float *image = image_data, *weight = weight_data, *bias = bias_data;
    float *out = out_data;
    const int64_t top = (out_height - height + rows - 1) / 2, left = (out_width - width + columns - 1) / 2;
    quartz_calls += 1;
    for (int64_t at = 0; at < batch * filters * out_height * out_width; at++) {
        const int64_t x = at % out_width, y = at / out_width % out_height;
        const int64_t filter = at / (out_width * out_height) % filters, n = at / (out_width * out_height * filters);
        float sum = bias ? bias[filter] : 0;
        for (int64_t tap = 0; tap < channels * rows * columns; tap++) {
            const int64_t row = y + tap / columns % rows - top, column = x + tap % columns - left;
            const int64_t plane = n * channels + tap / (rows * columns);
            if (row >= 0 && row < height && column >= 0 && column < width) {
                sum += image[(plane * height + row) * width + column] * weight[filter * channels * rows * columns + tap];
            }
        }
        out[at] = sum > 0 ? sum : 0;
    }
}
