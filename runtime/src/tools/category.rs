//! Categories: one for each framework, with one for each of its components inside.

use std::sync::LazyLock;

use super::{CONTROLS, METERS};
use crate::registry;

/// A set of variables and of other categories, each by its index.
#[derive(Default)]
pub struct Category {
    /// Its name.
    pub name: String,
    /// What it is about.
    pub help: String,
    /// Its control variables.
    pub controls: Vec<usize>,
    /// Its performance variables.
    pub meters: Vec<usize>,
    /// The categories inside it.
    pub children: Vec<usize>,
}

/// Every category. Each variable is in exactly one.
pub static CATEGORIES: LazyLock<Vec<Category>> = LazyLock::new(|| {
    let new = |name: &str, help: &str| Category { name: name.into(), help: help.into(), ..Category::default() };
    let mut all = vec![new("mpi", "What belongs to no framework.")];
    for framework in registry().frameworks() {
        let parent = all.len();
        all.push(new(framework, &format!("The {framework} framework.")));
        for component in registry().components_of(framework) {
            let child = all.len();
            all[parent].children.push(child);
            all.push(new(&format!("{framework}_{}", component.name), component.about));
        }
    }
    all.push(new("io", "Files."));
    for (index, control) in CONTROLS.iter().enumerate() {
        let name = Vec::from_iter(control.0.framework.into_iter().chain(control.0.component)).join("_");
        let home = all.iter().position(|category| category.name == name).unwrap_or(0);
        all[home].controls.push(index);
    }
    for (index, meter) in METERS.iter().enumerate() {
        let home = all.iter().rposition(|category| meter.name.starts_with(&category.name)).unwrap_or(0);
        all[home].meters.push(index);
    }
    all
});
