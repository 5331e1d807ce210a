//! The values in force.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rmpi_base::{Result, bail, error};

use crate::param::{Kind, Param, Spec};
use crate::registry::{Component, Registry};
use crate::source::{self, Assignment, PARAM_FILES, Source};
use crate::value::Value;
use crate::{selection, suggestion};

#[derive(Clone, Debug)]
struct Setting {
    value: Value,
    source: Source,
}

/// Checked values of parameters. The `Default` has every parameter at its default, and no components.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    set: BTreeMap<String, Setting>,
    allowed: Vec<&'static Component>,
    warnings: Vec<String>,
}

impl Settings {
    /// Reads the environment and the parameter files.
    pub fn load(registry: &Registry) -> Result<Self> {
        Self::load_with(registry, &[])
    }

    /// Like [`Settings::load`], under the names and values of a command line.
    pub fn load_with(registry: &Registry, flags: &[(&str, &str)]) -> Result<Self> {
        Self::load_tuned(registry, flags, Vec::new())
    }

    /// Like [`Settings::load_with`]. What is `tuned`, the strongest first, ranks between the environment and the files.
    pub fn load_tuned(registry: &Registry, flags: &[(&str, &str)], tuned: Vec<Assignment>) -> Result<Self> {
        let mut loader = Loader::new(registry, flags)?;
        loader.assign(source::environment()?)?;
        loader.assign(tuned)?;
        loader.assign(source::files(&loader.settings.get(&PARAM_FILES))?)?;
        loader.finish()
    }

    /// Takes these names and values, and reads nothing else.
    pub fn from_pairs(registry: &Registry, pairs: &[(&str, &str)]) -> Result<Self> {
        Loader::new(registry, pairs)?.finish()
    }

    /// The value of `param`. This searches by name, so read it once.
    pub fn get<T: Kind>(&self, param: &Param<T>) -> T::Output {
        param.read(self.set.get(param.name()).map(|setting| &setting.value))
    }

    /// The value of any parameter of the registry.
    pub fn value<'a>(&'a self, spec: &'a Spec) -> &'a Value {
        self.set.get(&spec.name).map_or(&spec.default, |setting| &setting.value)
    }

    /// Where the value of the parameter called `name` came from.
    pub fn source(&self, name: &str) -> &Source {
        self.set.get(name).map_or(&Source::Default, |setting| &setting.source)
    }

    /// The components of `framework` that may be used, the highest priority first.
    pub fn select(&self, framework: &str) -> Vec<&'static Component> {
        let usable = |it: &&Component| it.framework == framework && (it.always || self.priority(it) >= 0);
        let mut selected: Vec<_> = self.allowed.iter().copied().filter(usable).collect();
        selected.sort_by_cached_key(|component| Reverse(self.priority(component)));
        selected
    }

    /// The value of `<framework>_<name>_priority`.
    pub fn priority(&self, component: &Component) -> i32 {
        self.number(&component.priority_name()).unwrap_or(component.priority)
    }

    /// The value of `<framework>_base_verbose`. Reports are wanted above 0.
    pub fn verbosity(&self, framework: &str) -> i32 {
        self.number(&format!("{framework}_base_verbose")).unwrap_or(0)
    }

    /// What the user should be told, once per job: unknown names, and replacements.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn number(&self, name: &str) -> Option<i32> {
        i32::decode(&self.set.get(name)?.value)
    }
}

/// Takes assignments from the strongest to the weakest.
struct Loader<'a> {
    registry: &'a Registry,
    /// Listed on first need, since most jobs set nothing.
    specs: Option<Vec<Spec>>,
    settings: Settings,
}

impl<'a> Loader<'a> {
    fn new(registry: &'a Registry, flags: &[(&str, &str)]) -> Result<Self> {
        let mut loader = Self { registry, specs: None, settings: Settings::default() };
        loader.assign(flags.iter().map(|(name, text)| Assignment::new(name, text, Source::CommandLine)))?;
        Ok(loader)
    }

    fn assign(&mut self, assignments: impl IntoIterator<Item = Assignment>) -> Result<()> {
        for Assignment { name, text, source } in assignments {
            let specs = self.specs.get_or_insert_with(|| self.registry.specs());
            let Some(spec) = specs.iter().find(|spec| spec.is_called(&name)) else {
                let warning = match self.registry.foreign_param(&name) {
                    Some(foreign) => foreign
                        .notice
                        .filter(|_| !text.starts_with('^'))
                        .map(|notice| format!("{name} ({source}) has no effect: {notice}")),
                    None => {
                        let names = specs.iter().flat_map(|spec| [&spec.name].into_iter().chain(&spec.aliases));
                        let hint = suggestion(&name, names.map(String::as_str));
                        Some(format!("unknown parameter {name} ({source}) is ignored{hint}"))
                    }
                };
                self.settings.warnings.extend(warning.filter(|_| !source.is_open_mpis_launcher()));
                continue;
            };
            let stronger = self.settings.set.get(&spec.name);
            if stronger.is_some() && source != Source::CommandLine {
                continue;
            }
            let value = spec.shape.parse(&text).map_err(|why| error!(Arg, "{name} = {text:.80} ({source}): {why}"))?;
            if let Some(first) = stronger.filter(|first| first.value != value) {
                bail!(Arg, "{} is given twice, as {} and as {text}", spec.name, spec.shape.show(&first.value));
            }
            self.settings.set.insert(spec.name.clone(), Setting { value, source });
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Settings> {
        self.settings.allowed.clone_from(&self.registry.components);
        for framework in self.registry.frameworks() {
            if let Some(Setting { value: Value::Text(list), source }) = self.settings.set.get(framework) {
                let origin = format!("{framework} = {list:.80} ({source})");
                let selection =
                    selection::parse(self.registry, framework, list).map_err(|why| error!(Arg, "{origin}: {why}"))?;
                self.settings.allowed.retain(|component| !selection.dropped.contains(component));
                self.settings.warnings.extend(selection.notices.iter().map(|notice| format!("{origin}: {notice}")));
                let implied = selection.implied.iter();
                self.assign(implied.map(|(name, text)| Assignment::new(name, text, Source::Implied(framework))))?;
            }
            if self.settings.select(framework).is_empty() {
                bail!(Arg, "no {framework} component is left: check the parameter {framework} and the priorities");
            }
        }
        Ok(self.settings)
    }
}
