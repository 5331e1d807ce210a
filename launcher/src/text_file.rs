//! Reads the files that flags name.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use rmpi_base::{Result, bail};

const LIMIT: u64 = 16 << 20;

/// The text of a file of this `kind`.
pub fn read(kind: &str, path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(LIMIT + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 > LIMIT => bail!(Arg, "the {kind} {} is larger than 16 MiB", path.display()),
        Ok(_) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
        Err(cause) => bail!(Arg, "cannot read the {kind} {}: {cause}", path.display()),
    }
}

/// Gives `take` each line with its number, and puts the place before a failure's message.
pub fn each_line(path: &Path, text: &str, mut take: impl FnMut(&str, usize) -> Result<()>) -> Result<()> {
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let at = format_args!("{}:{number}", path.display());
        if line.trim_end().contains(['\0', '\r']) {
            bail!(Arg, "{at}: save the file as UTF-8, with LF or CRLF line ends");
        }
        take(line.trim(), number).map_err(|error| error.context(at))?;
    }
    Ok(())
}

/// Seeded texts of up to `most` of the `|`-separated `words`.
#[cfg(test)]
pub fn noise(words: &str, most: usize) -> impl Iterator<Item = String> {
    let (words, mut random) = (Vec::from_iter(words.split('|')), fastrand::Rng::with_seed(5));
    (0..50_000).map(move |_| (0..random.usize(..=most)).map(|_| words[random.usize(..words.len())]).collect())
}
