//! Draws a block with one row for each warp and one cell for each lane.

use super::cost::{BANKS, SECTOR_BYTES, WORD_BYTES};
use super::{AccessPicture, RacePicture};
use crate::view::graph::escape_whole;
use tirlab_ir::join;
use tirlab_ir::tir::Thread;

const CELL_WIDTH: i64 = 34;
const CELL_HEIGHT: i64 = 22;
/// The room for the warps' numbers, and for what is said of each.
const LEFT: i64 = 64;
const RIGHT: i64 = 300;
const IDLE: &str = "#eee";

/// Consecutive numbers get hues this many degrees apart, which keeps any 32 of them distinct.
const GOLDEN_ANGLE: i64 = 137;

struct Canvas {
    body: String,
    /// The top of the next row.
    top: i64,
}

impl Canvas {
    fn new(headings: &[String]) -> Canvas {
        let (body, top) = (String::new(), 4);
        let mut canvas = Canvas { body, top };
        for heading in headings {
            canvas.text(4, heading, "");
            canvas.top += CELL_HEIGHT;
        }
        canvas
    }

    fn text(&mut self, x: i64, text: &str, attributes: &str) {
        self.body += &format!("<text x=\"{x}\" y=\"{}\"{attributes}>", self.top + 15);
        escape_whole(text.chars(), &mut self.body);
        self.body += "</text>\n";
    }

    fn cell(&mut self, lane: i64, fill: &str, label: &str, tip: &str) {
        let (x, y) = (LEFT + lane * CELL_WIDTH, self.top);
        self.body += "<g><title>";
        escape_whole(tip.chars(), &mut self.body);
        self.body += &format!(
            "</title><rect x=\"{x}\" y=\"{y}\" width=\"{CELL_WIDTH}\" height=\"{CELL_HEIGHT}\" fill=\"{fill}\" stroke=\"#fff\"/>"
        );
        self.text(
            x + CELL_WIDTH / 2,
            label,
            " font-size=\"10\" text-anchor=\"middle\"",
        );
        self.body += "</g>\n";
    }

    fn end_row(&mut self, warp: i64, remark: &str) {
        self.text(4, &format!("warp {warp}"), "");
        self.text(LEFT + Thread::WARP_SIZE * CELL_WIDTH + 8, remark, "");
        self.top += CELL_HEIGHT;
    }

    fn finish(self) -> String {
        let (width, height) = (LEFT + Thread::WARP_SIZE * CELL_WIDTH + RIGHT, self.top + 4);
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
             font-family=\"sans-serif\" font-size=\"13\">\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}</svg>\n",
            self.body
        )
    }
}

impl AccessPicture {
    /// Each thread's cell holds the last index of its element, and has the colour of that one's bank or transaction.
    pub fn svg(&self) -> String {
        let unit = if self.is_shared {
            "bank"
        } else {
            "transaction"
        };
        let legend = format!(
            "Each cell is a thread, with the index that it touches. Each colour is a {unit}."
        );
        let mut canvas = Canvas::new(&[self.title(), legend]);
        for warp in &self.warps {
            for lane in 0..Thread::WARP_SIZE {
                let Some(touch) = warp.lanes.iter().find(|touch| touch.lane == lane) else {
                    canvas.cell(lane, IDLE, "", "takes no part");
                    continue;
                };
                let number = if self.is_shared {
                    touch.offset / WORD_BYTES % BANKS
                } else {
                    touch.offset / SECTOR_BYTES
                };
                let fill = format!("hsl({}, 70%, 80%)", number % 360 * GOLDEN_ANGLE % 360);
                let tip = format!(
                    "thread {}: {}[{}], {unit} {number}",
                    touch.thread,
                    self.buffer,
                    join(&touch.element)
                );
                canvas.cell(lane, &fill, &join(touch.element.last()), &tip);
            }
            canvas.end_row(warp.number, &warp.cost.describe(self.is_shared));
        }
        canvas.finish()
    }
}

impl RacePicture {
    /// A block's threads, with the two that race marked by what they do.
    pub fn svg(&self) -> String {
        let verb = |is_store| if is_store { "writes" } else { "reads" };
        let deeds = self.sides.each_ref().map(|side| {
            format!(
                "line {}: thread {} of block {} {} it",
                side.line,
                side.thread,
                side.block,
                verb(side.is_store)
            )
        });
        let title = format!("Race on {}", self.element);
        let mut canvas = Canvas::new(&[title, deeds[0].clone(), deeds[1].clone()]);
        for number in 0..self.threads {
            let lane = number % Thread::WARP_SIZE;
            match self
                .sides
                .iter()
                .zip(&deeds)
                .find(|(side, _)| side.number == number)
            {
                Some((side, deed)) if side.is_store => canvas.cell(lane, "#f4a09a", "writes", deed),
                Some((_, deed)) => canvas.cell(lane, "#9cc4f4", "reads", deed),
                None => canvas.cell(lane, IDLE, &number.to_string(), "takes no part"),
            }
            if lane + 1 == Thread::WARP_SIZE || number + 1 == self.threads {
                canvas.end_row(number / Thread::WARP_SIZE, "");
            }
        }
        canvas.finish()
    }
}
