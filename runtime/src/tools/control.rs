//! Control variables: the parameters, which a tool can set until MPI starts.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use rmpi_base::Result;
use rmpi_mca::{Settings, Shape, Spec, Value};

use super::{Answer, Refusal, Tools, at};
use crate::registry;
use crate::sync::lock;

/// The least room, with the terminator, that a tool must give a text.
const TEXT_ROOM: usize = 2048;

/// A control variable.
pub struct Control(pub Spec);

/// Every control variable.
pub static CONTROLS: LazyLock<Vec<Control>> = LazyLock::new(|| registry().specs().into_iter().map(Control).collect());

/// The C type of a control variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Representation {
    /// 32 bits with a sign.
    Int,
    /// 64 bits with a sign.
    Count,
    /// 64 bits without one.
    Unsigned,
    /// Characters.
    Text,
}

struct Values {
    /// What tools have written, by name.
    written: BTreeMap<&'static str, String>,
    settings: Option<Settings>,
    /// Whether MPI has started with them.
    fixed: bool,
}

static VALUES: Mutex<Values> = Mutex::new(Values { written: BTreeMap::new(), settings: None, fixed: false });

fn settings_with(written: &BTreeMap<&str, String>) -> Result<Settings> {
    let flags = Vec::from_iter(written.iter().map(|(&name, text)| (name, text.as_str())));
    crate::settings(|registry| Settings::load_with(registry, &flags))
}

/// The settings that MPI starts with. They cannot change after this.
pub(crate) fn final_settings() -> Result<Settings> {
    let mut values = lock(&VALUES);
    let settings = settings_with(&values.written)?;
    (values.settings, values.fixed) = (Some(settings.clone()), true);
    Ok(settings)
}

pub(super) fn load() -> Answer<()> {
    let mut values = lock(&VALUES);
    if !values.fixed {
        // A code is all that the caller gets, and it cannot name the parameter.
        let settings =
            settings_with(&values.written).inspect_err(|error| eprintln!("rmpi: MPI_T_init_thread: {error}"));
        values.settings = Some(settings.map_err(|_| Refusal::CannotInit)?);
    }
    Ok(())
}

impl Control {
    /// Whether control variables can still be written.
    pub fn are_writable() -> bool {
        !lock(&VALUES).fixed
    }

    /// Its C type.
    pub fn representation(&self) -> Representation {
        match self.0.shape {
            Shape::Text | Shape::List => Representation::Text,
            Shape::Int(min, max) if i32::try_from(min).is_err() || i32::try_from(max).is_err() => {
                if min < 0 {
                    Representation::Count
                } else {
                    Representation::Unsigned
                }
            }
            _ => Representation::Int,
        }
    }

    /// The names of its values, if it takes only a few.
    pub fn choices(&self) -> Option<&[(&'static str, i64)]> {
        match &self.0.shape {
            Shape::Bool => Some(&[("false", 0), ("true", 1)]),
            Shape::Choice(choices) => Some(choices),
            _ => None,
        }
    }

    /// Whether it is for those who tune a component rather than for every user.
    pub fn is_for_tuners(&self) -> bool {
        self.0.component.is_some()
    }

    /// Its value.
    pub fn read(&self) -> Value {
        lock(&VALUES).settings.as_ref().map_or(&self.0.default, |settings| settings.value(&self.0)).clone()
    }

    /// Sets it, above any other source, if the parameter takes this value.
    pub fn write(&'static self, value: &Value) -> Answer<()> {
        let mut values = lock(&VALUES);
        // The components were loaded before any tool could see this variable.
        if values.fixed || self.0.name == rmpi_plugin::host::PATH.name() {
            return Err(Refusal::CvarSetNever);
        }
        let mut written = values.written.clone();
        written.insert(&self.0.name, self.0.shape.show(value));
        values.settings = Some(settings_with(&written).map_err(|_| Refusal::Invalid)?);
        values.written = written;
        Ok(())
    }
}

impl Tools {
    /// A new handle for the control variable at `index`, and how many elements its buffers have.
    pub fn bind_control(&mut self, index: i32) -> Answer<(usize, usize)> {
        let count =
            if let Value::Text(text) = at(&CONTROLS, index)?.read() { TEXT_ROOM.max(text.len() + 1) } else { 1 };
        let handle = self.new_handle();
        self.0.controls.insert(handle, (index as usize, count));
        Ok((handle, count))
    }

    /// The control variable behind `handle`, with that count.
    pub fn control(&self, handle: usize) -> Answer<(&'static Control, usize)> {
        self.0.controls.get(&handle).map(|&(index, count)| (&CONTROLS[index], count)).ok_or(Refusal::InvalidHandle)
    }

    /// Ends the handle of a control variable.
    pub fn free_control(&mut self, handle: usize) -> Answer<()> {
        self.0.controls.remove(&handle).map(drop).ok_or(Refusal::InvalidHandle)
    }
}
