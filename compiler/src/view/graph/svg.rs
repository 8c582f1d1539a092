//! Measures a scene, and writes its shapes as SVG.
//!
//! A value's type is written once, under the cell that makes it, and all its edges leave from there.

use std::fmt::Write;

use super::layers::{self, Layers};
use super::scene::{Cell, Kind, Scene};
use super::{Drawing, Rect, Shape};

/// The advance of a monospace font at the 12 px of titles, and at the 11 px of the rest.
const TITLE_ADVANCE: f32 = 7.3;
const SMALL_ADVANCE: f32 = 6.7;
const TITLE_HEIGHT: f32 = 26.0;
const ROW_HEIGHT: f32 = 15.0;
const LABEL_HEIGHT: f32 = 20.0;
const PADDING: f32 = 10.0;
const FOLD_WIDTH: f32 = 18.0;
const MARGIN: f32 = 16.0;
const LONGEST_TEXT: usize = 40;
const MOST_ROWS: usize = 6;

/// For a saved file. The page styles the same classes itself, in its own colours.
const STYLE: &str = "text{font:11px ui-monospace,'DejaVu Sans Mono',monospace;text-anchor:middle;fill:#59616e}\
.title{font-size:12px;fill:#1b1f27}rect{fill:#fff;stroke:#9aa3b0}path{fill:none;stroke:#8a93a1}\
.head{fill:#8a93a1}.input rect,.output rect,.reference rect{fill:#eef0f4}.group rect{fill:#f5f6f9}\
.region rect{fill:#eaf0fd;stroke:#2457c5}.fold{display:none}";

pub(super) fn draw(scene: Scene) -> Drawing {
    let placed = Placed::new(scene);
    let (width, height) = (
        placed.layers.width + 2.0 * MARGIN,
        placed.layers.height + 2.0 * MARGIN,
    );
    let head = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         style=\"background:#fff\"><style>{STYLE}</style>\n"
    );
    let mut shapes = Vec::new();
    placed.emit(MARGIN, MARGIN, &mut shapes);
    Drawing {
        width,
        height,
        head,
        shapes,
    }
}

struct Placed {
    scene: Scene,
    layers: Layers,
    figures: Vec<Figure>,
}

/// A cell's rectangle, without the type under it.
struct Figure {
    width: f32,
    height: f32,
    inside: Option<Placed>,
}

impl Figure {
    fn new(cell: &mut Cell) -> Figure {
        if matches!(cell.kind, Kind::Port(_) | Kind::Exit) && cell.rows.is_empty() {
            return Figure {
                width: 0.0,
                height: 0.0,
                inside: None,
            };
        }
        if cell.rows.len() > MOST_ROWS {
            let hidden = cell.rows.drain(MOST_ROWS - 1..).count();
            cell.rows.push(format!("and {hidden} more"));
        }
        let fold = if cell.node.fold.is_some() {
            FOLD_WIDTH
        } else {
            0.0
        };
        let rows = cell.rows.iter().map(|row| text_width(row, SMALL_ADVANCE));
        let text = rows.fold(text_width(&cell.node.title, TITLE_ADVANCE) + fold, f32::max);
        let inside = cell.inside.take().map(Placed::new);
        let (width, height) = match &inside {
            Some(inside) => (text.max(inside.layers.width), inside.layers.height),
            None => (text, cell.rows.len() as f32 * ROW_HEIGHT),
        };
        Figure {
            width: even(width + 2.0 * PADDING),
            height: TITLE_HEIGHT + height,
            inside,
        }
    }

    /// Where each of `count` inputs comes in, from the middle.
    fn entrances(&self, count: usize) -> Vec<f32> {
        let step = (self.width / (count + 1) as f32).min(24.0);
        let mut places: Vec<_> = (0..count)
            .map(|place| ((place as f32 - (count - 1) as f32 / 2.0) * step).round())
            .collect();
        if let Some(Placed { scene, layers, .. }) = &self.inside {
            for (cell, slot) in scene.iter().zip(&layers.slots) {
                if let Kind::Port(number) = cell.kind {
                    places[number] = (slot.x - layers.width / 2.0).round();
                }
            }
        }
        places
    }

    /// Where the result leaves, from the middle.
    fn exit(&self) -> f32 {
        let Some(Placed { scene, layers, .. }) = &self.inside else {
            return 0.0;
        };
        let exit = scene.iter().position(|cell| cell.kind == Kind::Exit);
        exit.map_or(0.0, |exit| {
            (layers.slots[exit].x - layers.width / 2.0).round()
        })
    }
}

impl Placed {
    fn new(mut scene: Scene) -> Placed {
        let ranks = layers::rank(&mut scene);
        // A box's own edge carries the type of what leaves it.
        if let Some(Cell {
            kind: Kind::Exit,
            inputs,
            ..
        }) = scene.iter().rfind(|cell| cell.kind != Kind::Reference)
            && let [last] = inputs[..]
            && scene
                .iter()
                .filter(|cell| cell.inputs.contains(&last))
                .count()
                == 1
        {
            scene[last].ty.clear();
        }
        let figures: Vec<Figure> = scene.iter_mut().map(Figure::new).collect();
        let size = |(cell, figure): (&Cell, &Figure)| {
            let label = text_width(&cell.ty, SMALL_ADVANCE) + 2.0 * figure.exit().abs();
            (
                even(figure.width.max(label)),
                figure.height + label_height(cell),
            )
        };
        let sizes: Vec<_> = scene.iter().zip(&figures).map(size).collect();
        Placed {
            layers: layers::place(&scene, &ranks, &sizes),
            scene,
            figures,
        }
    }

    fn emit(self, left: f32, top: f32, shapes: &mut Vec<Shape>) {
        let exits: Vec<f32> = self.figures.iter().map(Figure::exit).collect();
        for (target, cell) in self.scene.iter().enumerate() {
            for (source, entrance) in cell
                .inputs
                .iter()
                .zip(self.figures[target].entrances(cell.inputs.len()))
            {
                shapes.push(self.edge((*source, exits[*source]), (target, entrance), left, top));
            }
        }
        for (((cell, figure), slot), exit) in self
            .scene
            .into_iter()
            .zip(self.figures)
            .zip(&self.layers.slots)
            .zip(exits)
        {
            if figure.height == 0.0 {
                continue;
            }
            let (x, y) = (left + slot.x, top + self.layers.bands[slot.rank].0);
            let width = figure.width.max(text_width(&cell.ty, SMALL_ADVANCE));
            let bounds = Rect {
                x: x - width / 2.0,
                y,
                width,
                height: figure.height + label_height(&cell),
            };
            shapes.push(Shape {
                bounds,
                svg: cell_svg(&cell, &figure, x, y, exit),
                node: Some(cell.node),
            });
            if let Some(inside) = figure.inside {
                let left = x - (inside.layers.width / 2.0).round();
                inside.emit(left, y + TITLE_HEIGHT, shapes);
            }
        }
    }

    fn edge(
        &self,
        (source, exit): (usize, f32),
        (target, entrance): (usize, f32),
        left: f32,
        top: f32,
    ) -> Shape {
        let Layers { slots, bands, .. } = &self.layers;
        let start = top
            + bands[slots[source].rank].0
            + self.figures[source].height
            + label_height(&self.scene[source]);
        let mut x = left + slots[source].x + exit;
        let (mut least, mut most, mut end) = (x, x, start);
        // Whole numbers are much quicker to write than floats.
        let mut svg = format!("<path d=\"M{} {}", x as i32, start as i32);
        let mut at = source;
        while at != target {
            let next = match slots[at].lane {
                Some(lane) if slots[at].rank + 1 < slots[target].rank => lane,
                _ => target,
            };
            let from = top + bands[slots[at].rank].1;
            let to = left + slots[next].x + if next == target { entrance } else { 0.0 };
            end = top + bands[slots[next].rank].0;
            if to != x {
                let [from, x, middle, to, near] =
                    [from, x, (from + end - 5.0) / 2.0, to, end - 5.0].map(|n| n as i32);
                let _ = write!(svg, "V{from}C{x} {middle} {to} {middle} {to} {near}");
            }
            (at, x, least, most) = (next, to, least.min(to), most.max(to));
        }
        let _ = write!(svg, "V{}\"/>", end as i32);
        if self.figures[target].height > 0.0 {
            let _ = write!(
                svg,
                "<path class=\"head\" d=\"M{} {}l-2.5-5h5z\"/>",
                x as i32,
                end as i32 - 1
            );
        }
        Shape {
            bounds: Rect {
                x: least,
                y: start,
                width: most - least,
                height: end - start,
            },
            svg,
            node: None,
        }
    }
}

fn cell_svg(cell: &Cell, figure: &Figure, x: f32, y: f32, exit: f32) -> String {
    let (class, radius) = match cell.kind {
        Kind::Input => ("input", 13),
        Kind::Output | Kind::Exit | Kind::Port(_) => ("output", 13),
        Kind::Reference => ("reference", 13),
        Kind::Operator => ("operator", 5),
        Kind::Kernel => ("kernel", 1),
        Kind::Group => ("group", 7),
        Kind::Region => ("region", 7),
    };
    let [x, y, exit, width, height] =
        [x, y, exit, figure.width, figure.height].map(|number| number as i32);
    let left = x - width / 2;
    let mut svg = format!(
        "<g class=\"{class}\"><rect x=\"{left}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" rx=\"{radius}\"/>"
    );
    let mut text = |class: &str, x: i32, y: i32, content: &str| {
        let _ = write!(svg, "<text class=\"{class}\" x=\"{x}\" y=\"{y}\">");
        escape(content, &mut svg);
        svg.push_str("</text>");
    };
    text(
        "title",
        x + if cell.node.fold.is_some() {
            FOLD_WIDTH as i32 / 2
        } else {
            0
        },
        y + 17,
        &cell.node.title,
    );
    if cell.node.fold.is_some() {
        text(
            "fold",
            left + 14,
            y + 18,
            if figure.inside.is_some() {
                "⊟"
            } else {
                "⊞"
            },
        );
    }
    for (row, content) in (1..).zip(&cell.rows) {
        text("row", x, y + 18 + row * ROW_HEIGHT as i32, content);
    }
    if !cell.ty.is_empty() {
        text("type", x + exit, y + height + 15, &cell.ty);
        let _ = write!(svg, "<path d=\"M{} {}v4\"/>", x + exit, y + height);
    }
    svg + "</g>"
}

fn label_height(cell: &Cell) -> f32 {
    if cell.ty.is_empty() {
        0.0
    } else {
        LABEL_HEIGHT
    }
}

fn text_width(text: &str, advance: f32) -> f32 {
    text.chars().take(LONGEST_TEXT).count() as f32 * advance
}

/// So that a half is a whole pixel.
fn even(length: f32) -> f32 {
    (length / 2.0).ceil() * 2.0
}

/// Shortens `text` to [`LONGEST_TEXT`], and keeps it from being read as markup.
fn escape(text: &str, svg: &mut String) {
    let too_long = text.chars().nth(LONGEST_TEXT).is_some();
    let kept = text.chars().take(LONGEST_TEXT - usize::from(too_long));
    escape_whole(kept.chain(too_long.then_some('…')), svg);
}

/// Keeps `text` from being read as markup.
pub(in crate::view) fn escape_whole(text: impl Iterator<Item = char>, svg: &mut String) {
    for character in text {
        match character {
            '<' => svg.push_str("&lt;"),
            '>' => svg.push_str("&gt;"),
            '&' => svg.push_str("&amp;"),
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => svg.push('\u{fffd}'),
            _ => svg.push(character),
        }
    }
}
