//! The results of a benchmark, as OSU's table or as JSON.

use std::io::{self, Write};

use rmpi::Comm;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::options::{Memory, Options};

/// The version of the JSON format.
pub const FORMAT: u32 = 1;
/// The heading of the one column of whole numbers.
pub const ITERATIONS: &str = "Iterations";

/// One run of one benchmark.
#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub format: u32,
    pub library: String,
    pub benchmark: String,
    pub ranks: usize,
    pub memory: Memory,
    pub validated: bool,
    /// The headings of each row's values. The first is the benchmark's main figure.
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Row {
    pub size: usize,
    pub values: Vec<f64>,
}

/// Prints on rank 0, and the table row by row.
pub struct Report {
    run: Run,
    table: bool,
    json: bool,
}

impl Report {
    pub fn new(world: &Comm, options: &Options, name: &str, title: &str, columns: &[&str]) -> Result<Self> {
        let run = Run {
            format: FORMAT,
            library: concat!("rmpi ", env!("CARGO_PKG_VERSION")).into(),
            benchmark: name.into(),
            ranks: world.size(),
            memory: options.memory,
            validated: options.validation,
            columns: columns.iter().map(|&column| column.into()).collect(),
            rows: Vec::new(),
        };
        let report = Self { run, table: world.rank() == 0 && !options.json, json: world.rank() == 0 && options.json };
        let place = if options.memory == Memory::Shared { "shared heap" } else { "heap" };
        if report.table {
            let ranks = format!("{} rank{}", world.size(), if world.size() == 1 { "" } else { "s" });
            print(&format!("\n# {} {title}\n# {ranks}, buffers on the {place}\n", report.run.library))?;
        }
        report.line("# Size", columns.iter().map(|&column| column.into()), "Validation")?;
        Ok(report)
    }

    pub fn row(&mut self, size: usize, values: Vec<f64>) -> Result<()> {
        let digits = |column: &String| if column == ITERATIONS { 0 } else { 2 };
        let cells = values.iter().zip(&self.run.columns).map(|(value, column)| format!("{value:.*}", digits(column)));
        self.line(&size.to_string(), cells, "Pass")?;
        self.run.rows.push(Row { size, values });
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        if self.json { print(&(serde_json::to_string(&self.run)? + "\n")) } else { Ok(()) }
    }

    fn line(&self, first: &str, cells: impl Iterator<Item = String>, validation: &str) -> Result<()> {
        let cells = cells.chain(self.run.validated.then(|| validation.into()));
        let line = cells.fold(format!("{first:<10}"), |line, cell| format!("{line}{cell:>18}"));
        if self.table { print(&(line + "\n")) } else { Ok(()) }
    }
}

/// Prints without the panic of `print!`. A reader that has seen enough is no failure.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot print: {cause}").into()),
        _ => Ok(()),
    }
}
