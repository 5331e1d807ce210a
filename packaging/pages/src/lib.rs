//! Writes the man page and the shell completions of one of rmpi's programs, from the definition of its flags.

use std::path::Path;
use std::{fs, io};

use clap::Command;
use clap_complete::{Generator, Shell};

/// Where each shell looks, below a prefix's `share`.
const FOLDERS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Zsh, "zsh/site-functions"),
    (Shell::Fish, "fish/vendor_completions.d"),
];

/// Writes them below `share`, with a further page for each subcommand.
pub fn write(mut command: Command, share: &Path) -> io::Result<()> {
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(command.clone(), folder("man/man1")?)?;
    let name = command.get_name().to_owned();
    for (shell, place) in FOLDERS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, &name, &mut script);
        fs::write(folder(place)?.join(shell.file_name(&name)), script)?;
    }
    Ok(())
}
