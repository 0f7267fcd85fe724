//! Brings tables into the one shape that Markdown has: a header, and rows of plain cells.

use dom_query::{Document as Html, Selection};

const MOST_COLUMNS: usize = 100;
/// A longer cell stands only in the first of the places that it spans.
const MAX_REPEATED_BYTES: usize = 200;
/// A table that holds one of these only lays the page out.
const BLOCKS: &str = "table, pre, h1, h2, h3, h4, blockquote, article";

pub fn simplify(page: &Html) {
    for table in page.select("table").iter() {
        let parts = table.children();
        let rows = parts.filter("thead, tbody, tfoot").children().filter("tr");
        if table.select(BLOCKS).exists() || table.is("[role=presentation]") {
            [rows.children(), rows, parts, table].iter().for_each(|each| each.rename("div"));
            continue;
        }
        let mut html = parts.filter("caption").html().to_string();
        for (row, number) in grid(&rows).into_iter().zip(0..) {
            let tag = if number == 0 { "th" } else { "td" };
            let cells = String::from_iter(row.iter().map(|cell| format!("<{tag}>{cell}</{tag}>")));
            html += &if number == 0 {
                format!("<thead><tr>{cells}</thead>")
            } else {
                format!("<tr>{cells}")
            };
        }
        table.replace_with_html(format!("<table>{html}</table>"));
    }
}

/// Each cell's HTML, in every place that it spans.
fn grid(rows: &Selection) -> Vec<Vec<String>> {
    // For each column, the cell that reaches down into the next rows, and into how many.
    let mut above = Vec::<(String, usize)>::new();
    let row = |row: Selection| {
        let span = |cell: &Selection, name| {
            cell.attr(name).and_then(|count| count.trim().parse().ok()).unwrap_or(1_usize).max(1)
        };
        let mut own = row.children().filter("td, th").iter().flat_map(|cell| {
            let (html, height) = (cell.inner_html().to_string(), span(&cell, "rowspan"));
            let repeat =
                if html.len() <= MAX_REPEATED_BYTES { html.clone() } else { String::new() };
            let more =
                std::iter::repeat_n(repeat.clone(), span(&cell, "colspan").min(MOST_COLUMNS) - 1);
            [html].into_iter().chain(more).map(move |html| (html, (repeat.clone(), height - 1)))
        });
        let mut cells = Vec::new();
        loop {
            let column = cells.len();
            if let Some((html, left @ 1..)) = above.get_mut(column) {
                *left -= 1;
                cells.push(html.clone());
            } else if let Some((html, reach)) = own.next() {
                above.resize(above.len().max(column + 1), Default::default());
                above[column] = reach;
                cells.push(html);
            } else {
                return cells;
            }
        }
    };
    rows.iter().map(row).collect()
}
