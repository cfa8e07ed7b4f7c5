//! Who sent how much to whom, as a picture. In a large job each row and column is a group of ranks.

use std::collections::BTreeMap;

use canele_base::Rank;

use super::html::{bytes, counted, text};
use super::summary::{Flow, Summary};

/// More cells would be too small to point at.
const MOST_CELLS: u32 = 64;
const MOST_LABELS: u32 = 16;
/// The picture's side and its margins, in its own units.
const SIDE: f64 = 512.0;
const MARGIN: f64 = 56.0;
/// That of the lightest cell. The heaviest has 1.
const FAINTEST: f64 = 0.14;

pub fn figure(summary: &Summary) -> String {
    let (size, group) = (summary.size(), summary.size().div_ceil(MOST_CELLS).next_power_of_two());
    let mut cells = BTreeMap::<_, Flow>::new();
    for (sender, receiver, flow) in summary.pairs().filter(|&(_, receiver, _)| receiver < size) {
        *cells.entry((sender / group, receiver / group)).or_default() += flow;
    }
    let (count, volumes) = (size.div_ceil(group), || cells.values().map(|flow| flow.total().bytes));
    let (step, most) = (SIDE / f64::from(count), volumes().max().unwrap_or(0));
    // Cells that differ little should look alike.
    let least = volumes().min().unwrap_or(0).min(most / 16);
    let logarithm = |bytes: u128| (bytes as f64).ln_1p();
    let share =
        |bytes| (logarithm(bytes) - logarithm(least)) / (logarithm(most) - logarithm(least)).max(1e-9);

    let ranks = |cell: Rank| match (cell * group, size.min((cell + 1) * group) - 1) {
        (first, last) if first == last => format!("rank {first}"),
        (first, last) => format!("ranks {first}–{last}"),
    };
    let mut svg = format!(r#"<rect class="ground" width="{SIDE}" height="{SIDE}"/>"#);
    for (&(row, column), flow) in &cells {
        let (x, y, total) = (f64::from(column) * step, f64::from(row) * step, flow.total());
        let (shade, volume) = (FAINTEST + (1.0 - FAINTEST) * share(total.bytes), bytes(total.bytes));
        let mut title = format!(
            "{} to {}: {volume} in {}",
            ranks(row),
            ranks(column),
            counted(total.messages, "message")
        );
        title.extend(
            flow.0
                .iter()
                .map(|&(route, by)| format!("\n{}: {}", text(&summary.routes[route].0), bytes(by.bytes))),
        );
        svg += &format!(
            r#"<rect class="cell" x="{x:.2}" y="{y:.2}" width="{step:.2}" height="{step:.2}" fill-opacity="{shade:.2}"><title>{title}</title></rect>"#
        );
        if count <= 8 {
            let (x, y, class) =
                (x + step / 2.0, y + step / 2.0, if shade > 0.6 { "value deep" } else { "value" });
            svg += &format!(r#"<text class="{class}" x="{x:.1}" y="{y:.1}">{volume}</text>"#);
        }
    }
    for cell in (0..count).step_by(count.div_ceil(MOST_LABELS).next_power_of_two() as usize) {
        let (at, rank) = ((f64::from(cell) + 0.5) * step, cell * group);
        svg += &format!(
            r#"<text x="{at:.1}" y="-12">{rank}</text><text class="left" x="-7" y="{at:.1}">{rank}</text>"#
        );
    }
    let (middle, edge, whole) = (SIDE / 2.0, 9.0 - MARGIN, SIDE + MARGIN + 8.0);
    let grouping =
        if group > 1 { format!("Each cell joins {group} ranks to {group}. ") } else { String::new() };
    format!(
        r#"<figure><svg id="matrix" viewBox="-{MARGIN} -{MARGIN} {whole} {whole}" role="img" aria-label="Bytes by sender and receiver">{svg}
<text class="axis" x="{middle}" y="-38">receiver</text><text class="axis" transform="translate({edge} {middle}) rotate(-90)">sender</text></svg>
<figcaption><span class="scale">{}<i></i>{}</span>{grouping}The scale is logarithmic. Point at a cell for its routes.</figcaption></figure>"#,
        bytes(least),
        bytes(most),
    )
}
