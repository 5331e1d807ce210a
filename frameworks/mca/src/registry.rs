//! The components of a build, and the names from other MPIs that it understands.

use std::fmt;

use crate::param::{AnyParam, Spec};
use crate::source::PARAM_FILES;
use crate::value::{Shape, Value};

/// One implementation of a framework.
#[derive(Clone, Copy)]
pub struct Component {
    /// The framework that it implements.
    pub framework: &'static str,
    /// Its name within the framework.
    pub name: &'static str,
    /// Other names, which also work inside the names of its parameters.
    pub aliases: &'static [&'static str],
    /// The default of `<framework>_<name>_priority`.
    pub priority: i32,
    /// Whether it is selected whatever the user's list says.
    pub always: bool,
    /// What it does, in a sentence.
    pub about: &'static str,
    /// Its parameters.
    pub params: &'static [&'static dyn AnyParam],
}

impl Component {
    /// A component without parameters.
    pub const fn new(framework: &'static str, name: &'static str, priority: i32, about: &'static str) -> Self {
        Self { framework, name, aliases: &[], priority, always: false, about, params: &[] }
    }

    /// Sets [`Component::params`](#structfield.params).
    pub const fn params(self, params: &'static [&'static dyn AnyParam]) -> Self {
        Self { params, ..self }
    }

    /// Sets [`Component::aliases`](#structfield.aliases).
    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Sets [`Component::always`](#structfield.always).
    pub const fn always(self) -> Self {
        Self { always: true, ..self }
    }

    pub(crate) fn priority_name(&self) -> String {
        format!("{}_{}_priority", self.framework, self.name)
    }

    fn specs(&self) -> impl Iterator<Item = Spec> {
        let Self { framework, name, .. } = *self;
        let priority = Spec::new(
            self.priority_name(),
            Shape::Int(i32::MIN.into(), i32::MAX.into()),
            Value::Int(self.priority.into()),
            "The component of higher priority is preferred. A negative one turns it off.".to_owned(),
        );
        let prefix = format!("{framework}_{name}_");
        [priority].into_iter().chain(self.params.iter().map(|param| param.spec())).map(move |mut spec| {
            if let Some(rest) = spec.name.strip_prefix(&prefix) {
                spec.aliases.extend(self.aliases.iter().map(|alias| format!("{framework}_{alias}_{rest}")));
            }
            Spec { framework: Some(framework), component: Some(name), ..spec }
        })
    }
}

impl PartialEq for Component {
    fn eq(&self, other: &Self) -> bool {
        (self.framework, self.name) == (other.framework, other.name)
    }
}

impl fmt::Debug for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.framework, self.name)
    }
}

/// Components of another MPI. Including one selects what stands in for it, and excluding one drops no component.
#[derive(Clone, Copy, Debug)]
pub struct ForeignComponent {
    /// Their framework.
    pub framework: &'static str,
    /// Their names.
    pub names: &'static [&'static str],
    /// The components that stand in for them.
    pub becomes: &'static [&'static str],
    /// Parameters that take these values unless set, when nothing else in the list asks for the stand-in.
    pub implies: &'static [(&'static str, &'static str)],
    /// Parameters that take these values unless set, when the list excludes one of them.
    pub absence_implies: &'static [(&'static str, &'static str)],
    /// Whether the user is told of the replacement.
    pub notice: bool,
}

/// Parameters of another MPI, which are accepted and have no effect.
#[derive(Clone, Copy, Debug)]
pub struct ForeignParam {
    /// Their names. A final `*` stands for any ending.
    pub names: &'static [&'static str],
    /// Why they have no effect, if the user is to be told. An exclude list draws no notice.
    pub notice: Option<&'static str>,
}

/// Everything that can be selected or set.
#[derive(Clone, Default)]
pub struct Registry {
    /// The components of all frameworks.
    pub components: Vec<&'static Component>,
    /// The parameters that belong to no component.
    pub params: Vec<&'static dyn AnyParam>,
    /// Components of other MPIs.
    pub foreign_components: &'static [ForeignComponent],
    /// Parameters of other MPIs.
    pub foreign_params: &'static [ForeignParam],
}

impl Registry {
    /// A registry of these components and nothing else.
    pub fn new(components: &[&'static Component]) -> Self {
        Self { components: components.to_vec(), ..Self::default() }
    }

    /// The frameworks, in the order of their first components.
    pub fn frameworks(&self) -> Vec<&'static str> {
        let mut frameworks = Vec::new();
        for component in &self.components {
            if !frameworks.contains(&component.framework) {
                frameworks.push(component.framework);
            }
        }
        frameworks
    }

    /// The components of `framework`.
    pub fn components_of(&self, framework: &str) -> impl Iterator<Item = &'static Component> {
        self.components.iter().copied().filter(move |component| component.framework == framework)
    }

    /// Every parameter, the implicit ones included, in a fixed order.
    pub fn specs(&self) -> Vec<Spec> {
        let mut specs = vec![PARAM_FILES.spec()];
        specs.extend(self.params.iter().map(|param| param.spec()));
        for framework in self.frameworks() {
            let list = format!("The {framework} components to use, or after a leading ^ those to leave out.");
            let verbose = format!("Above 0, the {framework} framework reports its choices on standard error.");
            let implicit = [
                Spec::new(framework.to_owned(), Shape::List, Value::Text(String::new()), list),
                Spec::new(format!("{framework}_base_verbose"), Shape::Verbosity, Value::Int(0), verbose),
            ];
            specs.extend(implicit.map(|spec| Spec { framework: Some(framework), ..spec }));
            specs.extend(self.components_of(framework).flat_map(Component::specs));
        }
        specs
    }

    pub(crate) fn foreign_param(&self, name: &str) -> Option<&ForeignParam> {
        let matches =
            |pattern: &&str| pattern.strip_suffix('*').map_or(*pattern == name, |stem| name.starts_with(stem));
        self.foreign_params.iter().find(|foreign| foreign.names.iter().any(matches))
    }
}
