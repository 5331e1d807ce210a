//! Typed run-time parameters, and the selection of components.
//!
//! A component declares its [`Param`]s and one [`Component`] as statics. A [`Registry`] lists the components, and
//! [`Settings`] holds what the user asked for. Every value is checked once, when the settings are made, so reading one
//! cannot fail. This crate names no component and prints nothing.
//!
//! ```
//! use rmpi_mca::{Component, Param, Registry, Settings};
//!
//! static LIMIT: Param<usize> = Param::new("post_dove_limit", 4096, "The largest letter, in bytes.").range(1, 1 << 20);
//! static DOVE: Component = Component::new("post", "dove", 50, "Carries letters by air.").params(&[&LIMIT]);
//!
//! let settings = Settings::from_pairs(&Registry::new(&[&DOVE]), &[("post_dove_limit", "8k")])?;
//! assert_eq!(settings.get(&LIMIT), 8192);
//! assert_eq!(settings.select("post")[0].name, "dove");
//! # Ok::<(), rmpi_base::Error>(())
//! ```

mod param;
mod registry;
mod selection;
mod settings;
mod source;
mod value;

pub use param::{AnyParam, Enum, Kind, List, Param, Spec};
pub use registry::{Component, ForeignComponent, ForeignParam, Registry};
pub use settings::Settings;
pub use source::{Assignment, ENV_PREFIX, Source};
pub use value::{Shape, Value};

/// The candidate that `word` is most likely a misspelling of, as a clause to append to a message; or nothing.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let near = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(word.len()) <= 8);
    near.map(|candidate| (strsim::osa_distance(word, candidate), candidate))
        .filter(|&(distance, _)| distance <= 1 + word.len() / 5)
        .min_by_key(|&(distance, _)| distance)
        .map_or_else(String::new, |(_, candidate)| format!("; did you mean {candidate}?"))
}

#[cfg(test)]
mod tests;
