//! Derives the entries and the constants' names from the tables.

use rmpi_table::{Table, write_output};

fn main() {
    let table = Table::for_build().with_removed();
    write_output("constants.rs", &table.constants_trait());
    write_output("entries.rs", &table.entries());
    write_output("watched.rs", &table.watched());
}
