/* Integers are held unsigned, so that they wrap, and addresses are integers, so that they may stray. */
typedef uint32_t tlU32x4 __attribute__((vector_size(16)));
typedef int32_t tlI32x4 __attribute__((vector_size(16)));
typedef float tlF32x4 __attribute__((vector_size(16)));
typedef uint64_t tlU64x2 __attribute__((vector_size(16)));
typedef double tlF64x2 __attribute__((vector_size(16)));

/* Narrow elements, as memory holds them. */
typedef int8_t tlI8x4 __attribute__((vector_size(4)));
typedef uint8_t tlU8x4 __attribute__((vector_size(4)));
typedef int16_t tlI16x4 __attribute__((vector_size(8)));
typedef uint16_t tlU16x4 __attribute__((vector_size(8)));

#define TL_AT(type, address) (((struct __attribute__((packed, may_alias)) { type value; } *)(address))->value)
#define TL_BITS(to, from, value) (((union { from source; to result; }){value}).result)
#define TL_SELECT(type, mask, a, b) ((type)(((tlU32x4)(mask) & (tlU32x4)(a)) | (~(tlU32x4)(mask) & (tlU32x4)(b))))
#define TL_LANES(type, f, v) ((type){f((v)[0]), f((v)[1]), f((v)[2]), f((v)[3])})

#define TL_HIGH_HALVES(v) ((tlU32x4)((tlI32x4)(v) >> 16))
#define TL_DOT(a, b) (TL_HIGH_HALVES(a << 16) * TL_HIGH_HALVES(b << 16) + TL_HIGH_HALVES(a) * TL_HIGH_HALVES(b))

/* Written out, so that the library does not need libm. */
#if defined(__x86_64__)
#define TL_SQRT(x, suffix, builtin) __asm__("sqrts" suffix " %0, %0" : "+x"(x))
#elif defined(__aarch64__)
#define TL_SQRT(x, suffix, builtin) __asm__("fsqrt %" suffix "0, %" suffix "0" : "+w"(x))
#else
#define TL_SQRT(x, suffix, builtin) x = builtin(x)
#endif

/* A float of at least `whole` has no fraction, so adding and removing that rounds to the nearest integer. */
#define TL_FLOAT_FUNCTIONS(T, F, f, whole, suffix)                                                         \
    TL_MAYBE_UNUSED static inline T tlAbs##F(T x) { return __builtin_fabs##f(x); }                         \
    TL_MAYBE_UNUSED static inline T tlSqrt##F(T x) { TL_SQRT(x, suffix, __builtin_sqrt##f); return x; }    \
    TL_MAYBE_UNUSED static inline T tlNearest##F(T x) {                                                    \
        return tlAbs##F(x) < whole ? __builtin_copysign##f(tlAbs##F(x) + whole - whole, x) : x;            \
    }                                                                                                      \
    TL_MAYBE_UNUSED static inline T tlFloor##F(T x) { T r = tlNearest##F(x); return r > x ? r - 1 : r; }   \
    TL_MAYBE_UNUSED static inline T tlCeil##F(T x) { return -tlFloor##F(-x); }                             \
    TL_MAYBE_UNUSED static inline T tlTrunc##F(T x) { return x < 0 ? tlCeil##F(x) : tlFloor##F(x); }

TL_FLOAT_FUNCTIONS(float, F32, f, 0x1p23f, "s")
TL_FLOAT_FUNCTIONS(double, F64, , 0x1p52, "d")

/* Truncates and saturates; NaN gives 0. */
#define TL_TO_INTEGER(name, T, least, greatest)                                                            \
    TL_MAYBE_UNUSED static inline T name(double x) {                                                       \
        return x != x ? 0 : x <= (double)least ? least : x >= (double)greatest ? greatest : (T)x;          \
    }

TL_TO_INTEGER(tlToI32, int32_t, INT32_MIN, INT32_MAX)
TL_TO_INTEGER(tlToI64, int64_t, INT64_MIN, INT64_MAX)
TL_TO_INTEGER(tlToU32, uint32_t, 0, UINT32_MAX)
TL_TO_INTEGER(tlToU64, uint64_t, 0, UINT64_MAX)

static int tlSupported(void) { return 1; }
