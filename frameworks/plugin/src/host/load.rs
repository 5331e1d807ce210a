//! From the parameter `mca_base_component_path` to checked tables.

use std::error::Error as _;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rmpi_base::{Result, bail, error};
use rmpi_mca::{AnyParam, Component, Param, Registry, Settings, Shape, Source, Spec};

use super::Plugin;
use crate::table::{self, items, string};

/// Where components are loaded from.
pub static PATH: Param<&str> = Param::new(
    "mca_base_component_path",
    "",
    "Shared libraries with further components, and folders of them, between colons. In a folder their names are \
     librmpi_btl_NAME.so and librmpi_coll_NAME.so. Of two with one name, the first is used.",
);

const PREFIXES: [&str; 2] = ["librmpi_btl_", "librmpi_coll_"];

/// Loads the components on [`PATH`], as `read` finds it, and adds them to `registry`.
pub fn load(registry: &mut Registry, read: &dyn Fn(&Registry) -> Result<Settings>) -> Result<Vec<Plugin>> {
    // Parameters of the components that are about to be loaded must not count as mistakes yet.
    let settings = read(&Registry { params: vec![&PATH], ..Registry::default() })?;
    let (source, mut plugins) = (settings.source(PATH.name()), Vec::<Plugin>::new());
    // Under Open MPI's name, the variable leads to Open MPI's components.
    if matches!(source, Source::Environment(variable) if !variable.starts_with(rmpi_mca::ENV_PREFIX)) {
        return Ok(plugins);
    }
    let blame = |path: &Path, cause| error!(Arg, "cannot load {} ({}, {source}): {cause}", path.display(), PATH.name());
    for entry in settings.get(&PATH).split(':').map(str::trim).filter(|entry| !entry.is_empty()).map(Path::new) {
        for file in libraries(entry).map_err(|cause| blame(entry, cause.to_string()))? {
            let plugin = open(&file).map_err(|cause| blame(&file, cause.to_string()))?;
            let Component { framework, name, .. } = *plugin.component;
            if plugins.iter().any(|earlier| earlier.component == plugin.component) {
                continue;
            }
            if registry.components_of(framework).any(|own| own.name == name || own.aliases.contains(&name)) {
                return Err(blame(&file, format!("rmpi has a {framework} {name} of its own")));
            }
            registry.components.push(plugin.component);
            plugins.push(plugin);
        }
    }
    Ok(plugins)
}

/// The files that one entry of the path stands for.
fn libraries(entry: &Path) -> io::Result<Vec<PathBuf>> {
    // The dynamic loader would search its own folders for a bare name.
    let entry = std::path::absolute(entry)?;
    if !fs::metadata(&entry)?.is_dir() {
        return Ok(vec![entry]);
    }
    let mut names = fs::read_dir(&entry)?.map(|file| Ok(file?.file_name())).collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| name.as_encoded_bytes().ends_with(b".so"));
    names.sort();
    let named =
        names.iter().filter(|name| PREFIXES.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes())));
    let files: Vec<_> = named.map(|name| entry.join(name)).collect();
    if files.is_empty() && !names.is_empty() {
        return Err(io::Error::other(format!("no library there is called {}NAME.so", PREFIXES.join("NAME.so or "))));
    }
    Ok(files)
}

/// The dynamic loader dies of a bus error on a file that has lost its end, where the section headers lie.
fn is_cut_short(file: &Path) -> io::Result<bool> {
    let (mut file, mut bytes) = (File::open(file)?, [0; size_of::<libc::Elf64_Ehdr>()]);
    if file.read_exact(&mut bytes).is_err() || !bytes.starts_with(b"\x7fELF\x02") {
        return Ok(false);
    }
    // SAFETY: the header is made of integers, and has this size.
    let header: libc::Elf64_Ehdr = unsafe { std::mem::transmute(bytes) };
    Ok(file.metadata()?.len()
        < header.e_shoff.saturating_add(u64::from(header.e_shnum) * u64::from(header.e_shentsize)))
}

fn open(file: &Path) -> Result<Plugin> {
    if !file.is_file() {
        bail!(Arg, "it is no regular file");
    } else if is_cut_short(file).map_err(|cause| error!(Arg, "{cause}"))? {
        bail!(Arg, "the file is cut short");
    }
    // SAFETY: the user has named the library, and so vouches for its code.
    let library = unsafe { Library::open(Some(file), RTLD_NOW | RTLD_LOCAL) }.map_err(|failure| {
        let cause = failure.source().map_or_else(|| failure.to_string(), ToString::to_string);
        error!(Arg, "{}", cause.strip_prefix(&format!("{}: ", file.display())).unwrap_or(&cause))
    })?;
    // SAFETY: as above. The header gives the function this type, and the library is never unloaded.
    unsafe {
        let entry =
            Box::leak(Box::new(library)).get::<unsafe extern "C" fn() -> *const table::Component>(c"rmpi_component");
        let entry =
            entry.map_err(|_| error!(Arg, "it exports no function rmpi_component, so it is no component of rmpi"))?;
        Plugin::of(entry(), file)
    }
}

impl Plugin {
    /// # Safety
    /// `table` is null, or lasts as long as the process and is laid out as its version says.
    pub(crate) unsafe fn of(table: *const table::Component, file: &Path) -> Result<Self> {
        // SAFETY: every version starts with its number.
        match unsafe { table.cast::<u32>().as_ref() } {
            Some(&table::VERSION) => {}
            Some(other) => bail!(
                Arg,
                "it was built for version {other} of the component table, and this rmpi has version {}: rebuild it",
                table::VERSION
            ),
            None => bail!(Arg, "rmpi_component returned no table"),
        }
        // SAFETY: the version is this one.
        let (table, name, about) = unsafe { (&*table, string((*table).name), string((*table).about)) };
        if name.is_empty() || name == "base" || !name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit()) {
            bail!(Arg, "its name is {name:?}; a name has lower-case letters and digits, and is not base");
        }
        // SAFETY: as above.
        let (btl, coll) =
            unsafe { (functions(table.btl, table::Btl::REQUIRED)?, functions(table.coll, table::Coll::REQUIRED)?) };
        let framework = match (btl, coll) {
            (Some(btl), None) => {
                let copies = [btl.expose.is_some(), btl.withdraw.is_some(), btl.route.is_some(), btl.copy.is_some()];
                if copies != [copies[0]; 4] {
                    bail!(Arg, "its table has some of expose, withdraw, route and copy, and needs all or none");
                }
                "btl"
            }
            (None, Some(_)) => "coll",
            _ => bail!(Arg, "its table must have either a btl or a coll"),
        };
        let mut params: Vec<&'static dyn AnyParam> = Vec::new();
        // SAFETY: as above.
        for param in unsafe { items(table.params, table.param_count) } {
            // SAFETY: as above.
            params.push(Box::leak(Box::new(unsafe { spec(param, &format!("{framework}_{name}_")) }?)));
        }
        let component = Component::new(framework, name.leak(), table.priority, about.leak()).params(params.leak());
        Ok(Self { component: Box::leak(Box::new(component)), file: file.into(), btl, coll })
    }
}

/// # Safety
/// `table` is null, or a lasting `T` in which the function pointers that come first, `required`, may be null.
unsafe fn functions<T>(table: *const T, required: &[&str]) -> Result<Option<&'static T>> {
    // SAFETY: the caller's promise.
    let first = unsafe { items(table.cast::<*const ()>(), required.len()) };
    if let Some(missing) = first.iter().position(|function| function.is_null()) {
        bail!(Arg, "its table lacks the function {}", required[missing]);
    }
    // SAFETY: none of those is null.
    Ok(unsafe { table.as_ref() })
}

/// # Safety
/// The parameter's texts are strings or null.
unsafe fn spec(param: &table::Param, prefix: &str) -> Result<Spec> {
    // SAFETY: the caller's promise.
    let [name, help, default] = [param.name, param.help, param.default_value].map(|text| unsafe { string(text) });
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '_';
    if !name.strip_prefix(prefix).is_some_and(|rest| rest != "priority" && rest.chars().all(is_plain)) {
        bail!(Arg, "its parameter {name:?} must start with {prefix}, be in lower case and not be the priority");
    }
    let shape = match param.kind {
        table::PARAM_TEXT => Shape::Text,
        table::PARAM_BOOL => Shape::Bool,
        table::PARAM_INT => Shape::Int(param.min, param.max),
        other => bail!(Arg, "its parameter {name} is of the unknown kind {other}"),
    };
    let default = shape.parse(&default).map_err(|why| error!(Arg, "the default of {name} is {default:?}: {why}"))?;
    Ok(Spec::new(name, shape, default, help))
}
