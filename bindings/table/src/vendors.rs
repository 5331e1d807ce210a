//! MPICH's and Open MPI's ABIs: their values, the functions that only they have, and the symbols behind their constants.

use std::collections::BTreeMap;

use crate::{Chapter, Function, Result, Table, constants, data, for_each_entry, or_exit};

/// An ABI other than the standard's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// MPICH's, which MVAPICH and Intel MPI share.
    Mpich,
    /// Open MPI's.
    OpenMpi,
}

impl Vendor {
    /// The name in files and flags.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mpich => "mpich",
            Self::OpenMpi => "openmpi",
        }
    }
}

impl Function {
    /// The name under which sources and the vendors' ABIs know a conversion of handles.
    pub(crate) fn older_name(&self) -> Option<String> {
        let renamed = |new, old| Some(format!("{}{old}", self.name.strip_suffix(new)?));
        renamed("_toint", "_c2f").or_else(|| renamed("_fromint", "_f2c"))
    }
}

impl Table {
    /// Like [`Table::for_build`], with the values and the functions of `vendor`'s ABI.
    pub fn for_vendor(vendor: Vendor) -> Self {
        let mut table = Self { vendor: Some(vendor), ..Self::for_build().with_removed() };
        let file = data().join(format!("vendors/{}.txt", vendor.name()));
        or_exit(for_each_entry(&file, |entry| table.set_value(entry)));
        table
    }

    /// Adds what both vendors have and the standard ABI lacks: the chapter `removed`, its constants, and the
    /// conversions of handles under their older names.
    pub fn with_removed(mut self) -> Self {
        let known = self.sections.len();
        or_exit(for_each_entry(&data().join("vendors/constants.txt"), |entry| {
            constants::parse(entry, &mut self.sections)
        }));
        self.sections[known..].iter_mut().for_each(|section| section.removed = true);

        let again = or_exit(Chapter::load(&data().join("functions/abi.txt")));
        let chapter = self.chapters.iter_mut().find(|chapter| chapter.name == again.name).expect("it was loaded");
        for function in again.functions {
            chapter.functions.extend(function.older_name().map(|name| Function { name, ..function }));
        }
        self.chapters.push(or_exit(Chapter::load(&data().join("vendors/removed.txt"))));
        self
    }

    fn set_value(&mut self, entry: &str) -> Result<()> {
        let mut words = entry.split_whitespace().map(str::to_owned);
        let (Some(name), Some(value)) = (words.next(), words.next()) else {
            return Err("a constant is `NAME value`".to_owned());
        };
        let mut constants = self.sections.iter_mut().flat_map(|section| &mut section.constants);
        let constant = constants.find(|constant| constant.name == name).ok_or(format!("`{name}` is no constant"))?;
        (constant.value, constant.fortran) = (value, words.next());
        Ok(())
    }

    /// The predefined callbacks that are real functions, each with the C type and the name of one constant for it.
    fn callbacks(&self) -> BTreeMap<&str, (&str, &str)> {
        let typed = self.sections.iter().filter_map(|section| Some((section.c_type.strip_suffix(" *")?, section)));
        let constants = typed.flat_map(|(c_type, section)| section.constants.iter().map(move |each| (c_type, each)));
        constants.filter_map(|(c_type, each)| Some((each.symbol()?, (c_type, each.name.as_str())))).collect()
    }

    /// The predefined handles that are addresses, each as its kind, its symbol and its constant.
    fn objects(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        self.handle_sections().flat_map(|(kind, section)| {
            section.constants.iter().filter_map(move |each| Some((kind, each.symbol()?, each.name.as_str())))
        })
    }

    /// The C declarations of the symbols that constants stand for.
    pub(crate) fn symbol_declarations(&self) -> String {
        let objects = self.objects().map(|(_, symbol, _)| format!("extern struct rmpi_predefined {symbol};\n"));
        let callbacks = self.callbacks().into_iter().map(|(symbol, (c_type, _))| format!("{c_type} {symbol};\n"));
        objects.chain(callbacks).collect()
    }

    /// The Rust definitions of those symbols. The leaf defines the macro `objects!`, if its ABI has any.
    pub(crate) fn symbol_definitions(&self) -> String {
        let mut code = String::new();
        for (symbol, (_, name)) in self.callbacks() {
            let role = ["DUP", "COPY", "DELETE"].into_iter().find(|role| name.contains(role)).unwrap_or(name);
            code += &format!("rmpi_c::predefined_callback!({role} {symbol});\n");
        }
        let objects: String =
            self.objects().map(|(kind, symbol, name)| format!("{symbol}: {kind} = {name},\n")).collect();
        if objects.is_empty() { code } else { format!("{code}objects! {{\n{objects}}}\n") }
    }
}
