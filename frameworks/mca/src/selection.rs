//! Include and exclude lists.

use crate::registry::{Component, Registry};
use crate::suggestion;
use crate::value::words;

/// What a framework's list asks for.
#[derive(Default)]
pub(crate) struct Selection {
    pub(crate) dropped: Vec<&'static Component>,
    pub(crate) implied: Vec<(&'static str, &'static str)>,
    pub(crate) notices: Vec<String>,
}

/// Reads the `list` of `framework`, or says in a clause what is wrong with it.
pub(crate) fn parse(registry: &Registry, framework: &str, list: &str) -> Result<Selection, String> {
    let list = list.trim().to_ascii_lowercase();
    let exclude = list.starts_with('^');
    let list = list.trim_start_matches('^');
    if list.contains('^') {
        return Err("^ negates the whole list, so it can only come first".to_owned());
    }
    let names: Vec<_> = registry.components_of(framework).map(|component| component.name).collect();
    let foreigners = || registry.foreign_components.iter().filter(|foreign| foreign.framework == framework);
    let mut selection = Selection::default();
    let mut listed = Vec::new();
    for word in words(list) {
        if let Some(own) = registry.components_of(framework).find(|it| it.name == word || it.aliases.contains(&word)) {
            listed.push(own.name);
        } else if let Some(foreign) = foreigners().find(|foreign| foreign.names.contains(&word)) {
            if exclude {
                selection.implied.extend(foreign.absence_implies);
                continue;
            }
            listed.extend(foreign.becomes);
            let rivals =
                foreigners().filter(|other| other.becomes == foreign.becomes && other.implies != foreign.implies);
            if !rivals
                .flat_map(|other| other.names)
                .chain(foreign.becomes)
                .any(|name| words(list).any(|it| it == *name))
            {
                selection.implied.extend(foreign.implies);
            }
            if foreign.notice {
                let stand_in = foreign.becomes.join(" and ");
                selection.notices.push(format!("rmpi has no {framework} {word}, and uses {stand_in} in its place"));
            }
        } else {
            let aliases = registry.components_of(framework).flat_map(|component| component.aliases);
            let others = aliases.chain(foreigners().flat_map(|foreign| foreign.names));
            let hint = suggestion(word, names.iter().chain(others).copied());
            let complaint = format!("there is no {framework} component {word} (there are {}){hint}", names.join(", "));
            // Lists written for another MPI exclude components that rmpi has never heard of.
            if !exclude || !hint.is_empty() {
                return Err(complaint);
            }
            selection.notices.push(complaint);
        }
    }
    if words(list).next().is_some() {
        let dropped = registry.components_of(framework).filter(|it| !it.always && listed.contains(&it.name) == exclude);
        selection.dropped = dropped.collect();
    }
    Ok(selection)
}
