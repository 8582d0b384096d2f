//! Text that fits a terminal. Users' text goes in only through here, and comes out harmless.
//!
//! The page always holds colours; the caller strips them for a pipe or `NO_COLOR`.

use std::fmt::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anstyle::{AnsiColor, Style};
use foldhash::{HashMap, HashSet};
use unicode_width::UnicodeWidthStr;
use wakeline_format::text::printable;

use super::names::shorten;
use super::units::more;

pub const WIDTH: usize = 100;
/// A wider terminal gives the rest to the names in tables.
static TABLE_WIDTH: AtomicUsize = AtomicUsize::new(WIDTH);
const INDENT: &str = "  ";
const GAP: usize = 2;
/// The other columns give way before a name gets narrower than this.
const NARROWEST_NAME: usize = 22;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();

pub fn widen_tables(columns: usize) {
    TABLE_WIDTH.fetch_max(columns, Relaxed);
}

/// What a command is for, and the command.
pub type Suggestion = (&'static str, String);

#[derive(Default)]
pub struct Page(String);

/// A column of names, then columns of figures.
pub struct Table<'a> {
    headings: &'a [&'a str],
    lines: Vec<Line<'a>>,
    keeps_last_column: bool,
}

struct Line<'a> {
    depth: usize,
    name: &'a str,
    /// Shown in place of the name, for a line that sums up others.
    caption: Option<String>,
    cells: Vec<String>,
}

impl<'a> Table<'a> {
    /// A heading that starts with `<` has its column aligned left. An empty column is left out.
    pub fn new(headings: &'a [&'a str]) -> Self {
        Self { headings, lines: Vec::new(), keeps_last_column: false }
    }

    /// Columns give way from the right where a line is too long. With this, all but the last do.
    pub fn keeping_last_column(self) -> Self {
        Self { keeps_last_column: true, ..self }
    }

    pub fn row(&mut self, depth: usize, name: &'a str, cells: impl Into<Vec<String>>) {
        self.lines.push(Line { depth, name, caption: None, cells: cells.into() });
    }

    pub fn summary(&mut self, depth: usize, caption: String, cells: impl Into<Vec<String>>) {
        self.lines.push(Line { depth, name: "", caption: Some(caption), cells: cells.into() });
    }

    /// A row for each of the first `limit` items, and one line that counts the rest.
    pub fn rows<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        limit: usize,
        row: impl Fn(T) -> (&'a String, Vec<String>),
    ) {
        let mut items = items.into_iter();
        for (name, cells) in items.by_ref().take(limit).map(row) {
            self.row(0, name, cells);
        }
        if let rest @ 1.. = items.count() {
            self.summary(0, more(rest), []);
        }
    }
}

impl Page {
    pub fn finish(self) -> String {
        self.0
    }

    pub fn heading(&mut self, title: &str, remark: &str) {
        let _ = writeln!(
            self.0,
            "\n{BOLD}{title}{BOLD:#}{DIM}{}{remark}{DIM:#}",
            if remark.is_empty() { "" } else { "  " }
        );
    }

    /// A heading and its table, or nothing if the table is empty.
    pub fn section(&mut self, title: &str, remark: &str, table: &Table) {
        if !table.lines.is_empty() {
            self.heading(title, remark);
            self.table(table);
        }
    }

    pub fn blank(&mut self) {
        self.0.push('\n');
    }

    /// One line, cut to fit.
    pub fn line(&mut self, style: Style, text: &str) {
        let _ = writeln!(self.0, "{style}{}{style:#}", fit(&printable(text), WIDTH));
    }

    /// One line, cut to fit after `lead`.
    pub fn labelled_line(&mut self, style: Style, lead: &str, text: &str) {
        let _ = writeln!(
            self.0,
            "{style}{lead}{style:#}{}",
            fit(&printable(text), WIDTH - lead.width())
        );
    }

    pub fn grid_fits(lines: &[Vec<String>]) -> bool {
        grid_widths(lines).iter().map(|width| GAP + width).sum::<usize>() <= WIDTH
    }

    /// Figures under a line of headings, none of which is the user's text.
    pub fn grid(&mut self, lines: &[Vec<String>]) {
        let widths = grid_widths(lines);
        for (line, style) in lines.iter().zip([DIM].into_iter().chain(std::iter::repeat(PLAIN))) {
            // A format's own padding panics beyond 65,535.
            let padded =
                |(cell, width): (&String, _)| " ".repeat(GAP + width - cell.width()) + cell;
            let text: String = line.iter().zip(&widths).map(padded).collect();
            let _ = writeln!(self.0, "{style}{text}{style:#}");
        }
    }

    /// Wrapped, with `lead` before the first line and as much space before the others.
    pub fn paragraph(&mut self, style: Style, lead: &str, text: &str) {
        let (text, hanging) = (printable(text), " ".repeat(lead.width()));
        let options = textwrap::Options::new(WIDTH - lead.width())
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (index, line) in textwrap::wrap(&text, options).iter().enumerate() {
            let _ = writeln!(
                self.0,
                "{style}{}{style:#}{line}",
                if index == 0 { lead } else { &hanging }
            );
        }
    }

    /// Never cut or wrapped, so that it can be pasted.
    pub fn command(&mut self, lead: &str, command: &str) {
        let _ = writeln!(self.0, "{lead}{BOLD}{}{BOLD:#}", printable(command));
    }

    pub fn table(&mut self, table: &Table) {
        if table.lines.is_empty() {
            return;
        }
        let cell = |line: &Line, column: usize| {
            line.cells.get(column).map_or(String::new(), |text| fit(&printable(text), 40))
        };
        let mut columns: Vec<_> = (table.headings[1..].iter().enumerate())
            .filter_map(|(column, heading)| {
                let widest = table
                    .lines
                    .iter()
                    .map(|line| cell(line, column).width())
                    .max()
                    .filter(|width| *width > 0)?;
                let title = heading.trim_start_matches('<');
                Some((column, title, heading.starts_with('<'), widest.max(title.width())))
            })
            .collect();
        let taken = |columns: &[(usize, &str, bool, usize)]| {
            INDENT.len() + columns.iter().map(|it| GAP + it.3).sum::<usize>()
        };
        let width = TABLE_WIDTH.load(Relaxed);
        while taken(&columns) + NARROWEST_NAME > width {
            columns.remove(columns.len().saturating_sub(1 + usize::from(table.keeps_last_column)));
        }
        let names = names(&table.lines, width - taken(&columns));
        let name_width = names
            .iter()
            .map(|name| name.width())
            .chain([table.headings[0].width()])
            .max()
            .unwrap_or(0);

        let mut print = |style: Style, name: &str, text_of: &dyn Fn(usize, &str) -> String| {
            let mut text = format!("{INDENT}{name}{}", " ".repeat(name_width - name.width()));
            for &(column, title, is_left, width) in &columns {
                let cell = text_of(column, title);
                let padding = " ".repeat(width - cell.width());
                let _ = if is_left {
                    write!(text, "  {cell}{padding}")
                } else {
                    write!(text, "  {padding}{cell}")
                };
            }
            let _ = writeln!(self.0, "{style}{}{style:#}", text.trim_end());
        };
        print(DIM, table.headings[0], &|_, title| title.into());
        for (line, name) in table.lines.iter().zip(&names) {
            print(if line.caption.is_some() { DIM } else { PLAIN }, name, &|column, _| {
                cell(line, column)
            });
        }
    }
}

fn grid_widths(lines: &[Vec<String>]) -> Vec<usize> {
    let widest = |column| {
        lines.iter().filter_map(|line| line.get(column)).map(|cell: &String| cell.width()).max()
    };
    (0..).map_while(widest).collect()
}

/// Shortened and indented. Different names that would look the same get a number.
fn names(lines: &[Line], width: usize) -> Vec<String> {
    let short = shorten(&lines.iter().map(|line| line.name).collect::<Vec<_>>());
    let indent =
        |line: &Line| INDENT.repeat(line.depth.min(width.saturating_sub(14) / INDENT.len()));
    let looks: Vec<_> = lines
        .iter()
        .zip(&short)
        .map(|(line, short)| fit(&visible(short), width - indent(line).len()))
        .collect();
    let mut lookalikes = HashMap::<&str, HashSet<&str>>::default();
    for (line, look) in lines.iter().zip(&looks).filter(|(line, _)| line.caption.is_none()) {
        lookalikes.entry(look).or_default().insert(line.name);
    }
    // One series for the whole table: making room for a number cuts a name further.
    let mut numbers = HashMap::<String, usize>::default();
    let name = |((line, short), look): ((&Line, &String), &String)| {
        let (indent, room) = (indent(line), width - indent(line).len());
        match &line.caption {
            Some(caption) => indent + &fit(&printable(caption), room),
            None if lookalikes[look.as_str()].len() == 1 => indent + look,
            None => {
                let next = numbers.len() + 1;
                let number = format!(" [{}]", numbers.entry(line.name.into()).or_insert(next));
                indent + &fit(&visible(short), room - number.len()) + &number
            }
        }
    };
    lines.iter().zip(&short).zip(&looks).map(name).collect()
}

/// One name for running text.
pub fn brief(name: &str) -> String {
    fit(&visible(&shorten(&[name])[0]), 48)
}

fn visible(name: &str) -> String {
    if name.trim() == name && !name.is_empty() {
        printable(name)
    } else {
        format!("\"{}\"", printable(name))
    }
}

/// Cuts out the middle, because names tend to differ at both ends.
pub fn fit(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let tail_room = width.saturating_sub(1) * 2 / 5;
    let starts = || text.char_indices().map(|(at, _)| at);
    let tail = starts()
        .rev()
        .take(4 * width)
        .take_while(|at| text[*at..].width() <= tail_room)
        .last()
        .unwrap_or(text.len());
    let head_room = width.saturating_sub(1 + text[tail..].width());
    let head = starts()
        .take(4 * width)
        .take_while(|at| text[..*at].width() <= head_room)
        .last()
        .unwrap_or(0);
    format!("{}…{}", &text[..head], &text[tail..])
}

/// For a text that can be of any length, such as an exception's.
pub fn shortened(text: &str) -> String {
    const SHOWN: usize = 400;
    let mut start: String = text.chars().take(SHOWN).collect();
    start.extend((start.len() < text.len()).then_some('…'));
    start
}
