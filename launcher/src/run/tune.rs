//! The files of `--tune`, whose lines hold `--mca` and `-x` flags, or `name = value`.

use std::path::{Path, PathBuf};

use rmpi_base::{Result, bail, error};
use rmpi_mca::{Assignment, Source};

use crate::text_file;

const EXAMPLE: &str = "a line looks like `--mca NAME VALUE`, `-x NAME=VALUE` or `name = value`";

/// Both lists have the strongest entry first: that of the first file, and in it of the last line.
#[derive(Default)]
pub struct Tuning {
    pub params: Vec<Assignment>,
    /// A variable without a value keeps the one that it has.
    pub variables: Vec<(String, Option<String>)>,
}

pub fn read(paths: &[PathBuf]) -> Result<Tuning> {
    let mut all = Tuning::default();
    for path in paths {
        let Tuning { params, variables } = parse(path, &text_file::read("tune file", path)?)?;
        all.params.extend(params.into_iter().rev());
        all.variables.extend(variables.into_iter().rev());
    }
    Ok(all)
}

fn parse(path: &Path, text: &str) -> Result<Tuning> {
    let mut tuning = Tuning::default();
    text_file::each_line(path, text, |line, number| {
        if line.contains(char::REPLACEMENT_CHARACTER) && !line.starts_with('#') {
            bail!(Arg, "save the file as UTF-8");
        }
        let mut param = |name: &str, value: &str| {
            tuning.params.push(Assignment::new(name, value.trim(), Source::File(path.to_owned(), number)))
        };
        let words = shlex::split(line).ok_or_else(|| error!(Arg, "a quotation has no end"))?;
        if !line.starts_with('-') && !words.is_empty() {
            let line = words.join(" ");
            let pair = line.split_once('=').filter(|(name, _)| name.split_whitespace().count() == 1);
            return pair.map(|(name, value)| param(name, value)).ok_or_else(|| error!(Arg, "{EXAMPLE}"));
        }
        let mut rest = &words[..];
        while let [flag, after @ ..] = rest {
            rest = match (flag.strip_prefix("--").or(flag.strip_prefix('-')), after) {
                (Some("mca" | "gmca"), [name, value, rest @ ..]) => {
                    param(name, value);
                    rest
                }
                (Some("x"), [word, rest @ ..]) if !word.is_empty() && !word.starts_with('=') => {
                    let (name, value) = word.split_once('=').unzip();
                    tuning.variables.push((name.unwrap_or(word).into(), value.map(String::from)));
                    rest
                }
                _ => bail!(Arg, "cannot use {flag:.80} here; {EXAMPLE}"),
            }
        }
        Ok(())
    })?;
    Ok(tuning)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_files_give_settable_variables_or_a_message() {
        for text in text_file::noise("--mca |-x |-x|a|=|b | |\n|\r|\0|#|'|\"|\\|é|-", 8) {
            match parse(Path::new("f"), &text) {
                Ok(tuning) => {
                    assert!(tuning.variables.iter().all(|(name, _)| !name.is_empty() && !name.contains('\0')))
                }
                Err(error) => assert!(error.to_string().starts_with("f:")),
            }
        }
    }
}
