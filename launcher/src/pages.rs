//! Describes to clap the programs that parse their flags themselves, for their man pages and shell completions.

use std::path::Path;

use clap::{Arg, ArgAction, Command, ValueHint};
use rmpi_base::{Result, error};

use crate::run::flags::{FLAGS, Flag};
use crate::wrapper::{C, CXX, FORTRAN, Language};

/// Writes those of all this crate's programs below `share`. `info` is the definition of `rmpi-info`.
pub fn write(info: Command, share: &Path) -> Result<()> {
    let mut commands = [info, launcher()].into_iter().chain([&C, &CXX, &FORTRAN].map(wrapper));
    let written = commands.try_for_each(|command| rmpi_pages::write(command, share));
    written.map_err(|cause| error!(Io, "cannot write below {}: {cause}", share.display()))
}

fn command(name: &'static str) -> Command {
    Command::new(name).version(env!("CARGO_PKG_VERSION")).disable_help_flag(true).disable_version_flag(true)
}

fn launcher() -> Command {
    let flag = |flag: &Flag| {
        // clap has no long name with one dash, and rmpirun takes those with two as well.
        let (short, long): (Vec<_>, Vec<_>) =
            flag.names.iter().map(|name| name.trim_start_matches('-')).partition(|name| name.len() == 1);
        let is_shown = |name: &str| [short.first(), long.first()].contains(&Some(&name.trim_start_matches('-')));
        let others = Vec::from_iter(flag.names.iter().copied().filter(|name| !is_shown(name)));
        let also = (!others.is_empty()).then(|| others.join(", "));
        let arg = Arg::new(flag.names[0])
            .short(short.first().and_then(|name| name.chars().next()))
            .long(long.first().copied());
        let arg = arg.help(also.map_or(flag.help.to_owned(), |also| format!("{} Also {also}.", flag.help)));
        if flag.values.is_empty() { arg.action(ArgAction::SetTrue) } else { arg.value_names(flag.values) }
    };
    let program = Arg::new("PROGRAM").num_args(1..).trailing_var_arg(true).value_hint(ValueHint::CommandWithArguments);
    let program = program
        .required(true)
        .help("The program and its arguments. After a colon, more flags and programs may follow.");
    command("rmpirun")
        .about("Starts an MPI job; also called mpirun and mpiexec")
        .args(FLAGS.iter().map(flag))
        .arg(program)
}

fn wrapper(language: &Language) -> Command {
    let Language { wrapper, name, compiler, flag, variables } = language;
    let abi = Arg::new("abi").long("abi").value_name("ABI").value_parser(["standard", "mpich", "openmpi"]);
    let question = |name, help| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help);
    command(wrapper)
        .about(format!("Compiles and links {name} programs against rmpi"))
        .arg(abi.help("Whose header and library to use. RMPI_ABI does the same."))
        .arg(question("show", "Print the command instead of running it."))
        .arg(question("showme:compile", "Print the flags for compiling."))
        .arg(question("showme:link", "Print the flags for linking."))
        .arg(Arg::new("ARGUMENTS").num_args(1..).value_hint(ValueHint::FilePath).help("Passed to the compiler."))
        .after_help(format!(
            "The compiler is {compiler}, unless {flag}COMPILER or one of {} names another.",
            variables.join(", ")
        ))
}
