//! `rmpicc`, `rmpicxx` and `rmpifort`: a compiler, with the flags that find the header and the library.

mod fortran;

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use rmpi_base::{Result, bail, error};

use crate::{VERSION, finish, layouts, print};

/// What differs between the wrappers.
pub struct Language {
    pub(crate) wrapper: &'static str,
    pub(crate) name: &'static str,
    pub(crate) compiler: &'static str,
    /// MPICH's flag that names another compiler.
    pub(crate) flag: &'static str,
    /// The variables that name another compiler, the strongest first.
    pub(crate) variables: [&'static str; 3],
}

/// `rmpicc`.
pub const C: Language = Language {
    wrapper: "rmpicc",
    name: "C",
    compiler: "cc",
    flag: "-cc=",
    variables: ["RMPI_CC", "OMPI_CC", "MPICH_CC"],
};

/// `rmpicxx`.
pub const CXX: Language = Language {
    wrapper: "rmpicxx",
    name: "C++",
    compiler: "c++",
    flag: "-cxx=",
    variables: ["RMPI_CXX", "OMPI_CXX", "MPICH_CXX"],
};

/// `rmpifort`.
pub const FORTRAN: Language = Language {
    wrapper: "rmpifort",
    name: "Fortran",
    compiler: "gfortran",
    flag: "-fc=",
    variables: ["RMPI_FC", "OMPI_FC", "MPICH_FC"],
};

/// Where an ABI's header and library lie, below the folders of the standard ABI's.
struct Abi {
    name: &'static str,
    include: &'static str,
    lib: &'static str,
    library: &'static str,
    soname: &'static str,
}

const ABIS: [Abi; 3] = [
    Abi { name: "standard", include: "", lib: "", library: "mpi_abi", soname: "libmpi_abi.so.1" },
    Abi { name: "mpich", include: "rmpi-mpich", lib: "rmpi", library: "rmpi_mpich", soname: "libmpi.so.12" },
    Abi { name: "openmpi", include: "rmpi-openmpi", lib: "rmpi", library: "rmpi_openmpi", soname: "libmpi.so.40" },
];

/// The flags with which a compiler stops before linking.
const NO_LINKING: &[&str] = &["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

/// Runs the wrapper for `language`.
pub fn main(language: &Language) -> ExitCode {
    finish(language.wrapper, wrap(language).map(|()| 0))
}

/// The folders of the header and of the library.
fn folders(abi: &Abi) -> Result<(PathBuf, PathBuf)> {
    let below = |folder: PathBuf, rest: &str| folder.iter().chain(Path::new(rest)).collect::<PathBuf>();
    let mut layouts = layouts().map(|(root, lib)| (below(root.join("include"), abi.include), below(lib, abi.lib)));
    layouts.find(|(include, lib)| include.join("mpi.h").exists() && lib.join(abi.soname).exists()).ok_or_else(|| {
        let soname = abi.soname;
        error!(
            Other,
            "mpi.h and {soname} are not in or around this program's folder: build all of rmpi with `cargo build`"
        )
    })
}

fn prefixed(flag: &str, path: &Path) -> OsString {
    [OsStr::new(flag), path.as_os_str()].into_iter().collect()
}

fn link_flags(lib: &Path, Abi { library, soname, .. }: &Abi) -> Vec<OsString> {
    let mut flags = vec![prefixed("-L", lib)];
    if lib.as_os_str().as_encoded_bytes().contains(&b',') {
        flags.extend(["-Xlinker".into(), prefixed("-rpath=", lib)]);
    } else {
        flags.push(prefixed("-Wl,-rpath,", lib));
    }
    let plain = lib.join(format!("lib{library}.so")).exists();
    flags.push(if plain { format!("-l{library}") } else { format!("-l:{soname}") }.into());
    flags
}

fn wrap(language: &Language) -> Result<()> {
    let mut compiler =
        language.variables.iter().find_map(|name| env::var(name).ok().filter(|it| !it.trim().is_empty()));
    let (mut question, mut arguments) = (None, Vec::new());
    let mut abi = env::var_os("RMPI_ABI").filter(|name| !name.is_empty()).unwrap_or(ABIS[0].name.into());
    let mut words = env::args_os().skip(1);
    while let Some(argument) = words.next() {
        let text = argument.to_str().unwrap_or_default();
        let bare = text.strip_prefix("--").or(text.strip_prefix('-')).unwrap_or_default().replace('_', "-");
        if let Some(named) = text.strip_prefix(language.flag).filter(|named| !named.trim().is_empty()) {
            compiler = Some(named.to_owned());
        } else if text == "--abi" {
            abi = words.next().unwrap_or_default();
        } else if let Some(named) = text.strip_prefix("--abi=") {
            abi = named.into();
        } else if ["show", "showme", "compile-info", "link-info"].contains(&&*bare) || bare.starts_with("showme:") {
            question = Some(bare);
        } else {
            arguments.push(argument);
        }
    }
    let compiler = compiler.as_deref().unwrap_or(language.compiler);
    let compiler: Vec<OsString> = compiler.split_whitespace().map(Into::into).collect();
    let Some(abi) = ABIS.iter().find(|known| abi.eq_ignore_ascii_case(known.name)) else {
        bail!(Arg, "the ABI {abi:?} (--abi or RMPI_ABI) is none of standard, mpich and openmpi");
    };
    let (include, lib) = folders(abi)?;
    let (mut compile, mut link) = (vec![prefixed("-I", &include)], link_flags(&lib, abi));
    if language.name == FORTRAN.name {
        if abi.name != ABIS[0].name {
            bail!(
                Arg,
                "Fortran programs are compiled only for the standard ABI, not for {} (--abi or RMPI_ABI)",
                abi.name
            );
        }
        let [more, first] = fortran::flags(&compiler, &include, &lib)?;
        compile.extend(more);
        link.splice(..0, first);
    }
    let command = |links: bool| [&compiler[..], &compile, &arguments, if links { &link } else { &[] }].concat();
    let may_link = !arguments.iter().any(|argument| NO_LINKING.iter().any(|flag| argument == flag));

    let answer = match question.as_deref() {
        None => {
            // A library among the arguments would make `cc -v` try to link.
            let is_input = |it: &OsString| !matches!(it.as_encoded_bytes(), [b'-', second, ..] if *second != b'l');
            let command = command(may_link && arguments.iter().any(is_input));
            let cause = Command::new(&command[0]).args(&command[1..]).exec();
            bail!(
                Other,
                "cannot run {}: {cause}; {} names another compiler",
                command[0].display(),
                language.variables[0]
            );
        }
        Some("show" | "showme") => command(may_link),
        Some("compile-info") => command(false),
        Some("link-info") => command(true),
        Some("showme:command") => compiler,
        Some("showme:compile") => compile,
        Some("showme:link") => link,
        Some("showme:incdirs") => vec![include.into()],
        Some("showme:libdirs") => vec![lib.into()],
        Some("showme:libs") => vec![abi.library.into()],
        Some("showme:version") => {
            return print(&format!("{}: {VERSION} (Language: {})\n", language.wrapper, language.name));
        }
        Some(other) => bail!(Arg, "--{other}: expected command, compile, link, incdirs, libdirs, libs or version"),
    };
    print(&(answer.iter().map(|word| quoted(&word.to_string_lossy())).collect::<Vec<_>>().join(" ") + "\n"))
}

/// `word` for a shell. CMake reads only double quotes, and only after the flag's own letters.
pub(crate) fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "_-+=/.,:@%".contains(it)) {
        return word.to_owned();
    }
    let flag = ["-I", "-L", "-Wl,"].into_iter().find(|flag| word.starts_with(flag)).unwrap_or_default();
    let escaped = ['\\', '"', '$', '`']
        .iter()
        .fold(word[flag.len()..].to_owned(), |text, &special| text.replace(special, &format!("\\{special}")));
    format!("{flag}\"{escaped}\"")
}
