//! The small parts of the page: escaped names, figures, bars and tables.

use canele_trace::Name;

/// A user's name, which stays text in an element and in a quoted attribute.
pub fn text(name: &Name) -> String {
    let text = name.to_string().replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;").replace('\'', "&#39;")
}

/// The same in an element of its own, which keeps its spaces and its direction to itself.
pub fn name(name: &Name) -> String {
    format!("<bdi>{}</bdi>", text(name))
}

/// `1,234,567`
pub fn count(number: u128) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", count(number / 1000), number % 1000) }
}

/// `1 rank`, `2 ranks`
pub fn counted(number: u128, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub fn bytes(number: u128) -> String {
    scaled(number, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
}

pub fn duration(nanoseconds: u128) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"])
}

/// To three figures at least, in the largest unit that fits.
fn scaled(number: u128, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (number as f64, 0);
    while value >= step && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$} {}", units[unit])
}

/// The class that gives the route with this number its colour. All after the first few are grey.
pub fn colour(route: usize) -> String {
    format!("c{}", route.min(8))
}

/// A bar whose full length is `whole`, of parts that each have a class and a length.
pub fn bar(parts: impl IntoIterator<Item = (String, u128)>, whole: u128) -> String {
    let part = |(class, len): (String, u128)| {
        format!(r#"<i class="{class}" style="width:{:.2}%"></i>"#, 100.0 * len as f64 / whole.max(1) as f64)
    };
    format!(
        r#"<div class="bar">{}</div>"#,
        parts.into_iter().filter(|part| part.1 > 0).map(part).collect::<String>()
    )
}

/// A column's heading and class: `n` for figures, `b` for bars.
pub type Column = (&'static str, &'static str);

/// A table that scrolls within its box.
pub fn table<const N: usize>(
    id: &str,
    columns: [Column; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let line = |tag: &str, cells: [String; N]| {
        let cell = |(cell, (_, class)): (String, Column)| format!(r#"<{tag} class="{class}">{cell}</{tag}>"#);
        format!("<tr>{}</tr>\n", cells.into_iter().zip(columns).map(cell).collect::<String>())
    };
    let (head, body) = (line("th", columns.map(|(title, _)| title.into())), rows.map(|row| line("td", row)));
    let body: String = body.collect();
    format!(
        r#"<div class="scroll" tabindex="0"><table id="{id}"><thead>{head}</thead><tbody>{body}</tbody></table></div>"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short() {
        assert_eq!(
            [0, 1023, 1024, 10_239, 5 << 30].map(bytes),
            ["0 B", "1023 B", "1.00 KiB", "10.0 KiB", "5.00 GiB"]
        );
        assert_eq!([999, 12_345, 7_200_000_000_000].map(duration), ["999 ns", "12.3 µs", "7200 s"]);
        assert_eq!([999, 1_002_003].map(count), ["999", "1,002,003"]);
    }
}
