//! The constants, and their Rust form.

use crate::kinds::handle_name;
use crate::{Result, Table, join};

/// Constants of one C type on one topic.
#[derive(Debug)]
pub struct Section {
    /// The C type: `int`, a handle or pointer type, or `enum NAME`.
    pub c_type: String,
    /// The topic.
    pub title: String,
    /// The constants. Among handles, the null handle is first.
    pub constants: Vec<Constant>,
    /// Whether only the vendors' ABIs have them.
    pub removed: bool,
}

/// One named constant.
#[derive(Debug)]
pub struct Constant {
    /// The name in C.
    pub name: String,
    /// A number, `&` and an exported symbol, or the name of the constant that this one is another name for.
    pub value: String,
    /// The value of a handle in Fortran, where that is not `value`.
    pub fortran: Option<String>,
    /// For a predefined handle, the Rust expression of the runtime's id.
    pub id: Option<String>,
}

impl Constant {
    /// Whether it is another name for a constant.
    pub fn is_alias(&self) -> bool {
        self.value.starts_with("MPI_")
    }

    /// The exported symbol whose address it is.
    pub fn symbol(&self) -> Option<&str> {
        self.value.strip_prefix('&')
    }

    fn rust_name(&self) -> &str {
        self.name.trim_start_matches("MPI_")
    }
}

pub(crate) fn parse(entry: &str, sections: &mut Vec<Section>) -> Result<()> {
    if let Some((c_type, title)) = entry.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        let (c_type, title) = (c_type.to_owned(), title.trim().to_owned());
        sections.push(Section { c_type, title, constants: Vec::new(), removed: false });
        return Ok(());
    }
    let mut words = entry.split_whitespace().map(str::to_owned);
    let (Some(section), Some(name), Some(value)) = (sections.last_mut(), words.next(), words.next()) else {
        return Err("a constant is `NAME value`, under a heading `[C type] topic`".to_owned());
    };
    section.constants.push(Constant { name, value, fortran: None, id: words.next() });
    Ok(())
}

impl Table {
    /// The trait `Constants`, which names what each ABI must give a value.
    pub fn constants_trait(&self) -> String {
        let mut code = "/// The values that an ABI gives to MPI's constants.\npub trait Constants {\n".to_owned();
        for (constant, rust_type) in self.plain_constants() {
            code += &format!("#[doc = \"`{}`.\"] const {}: {rust_type};\n", constant.name, constant.rust_name());
        }
        code += "/// The number of each error class, in the order of `Class::ALL`.\n";
        code += "const CLASSES: &[i32] = &[";
        let classes = self.plain_constants().filter(|(constant, _)| constant.id.is_some());
        code += &join(classes.map(|(class, _)| format!("Self::{}", class.rust_name())));
        code += "];\n/// The return codes of the tool interface.\nconst TOOL_ERRORS: &[i32] = &[";
        let tool_errors = self.plain_constants().filter(|(constant, _)| constant.name.starts_with("MPI_T_ERR_"));
        code += &join(tool_errors.map(|(constant, _)| format!("Self::{}", constant.rust_name())));
        code += "];\n}\n\n/// The runtime's ids of the predefined handles.\npub mod ids {\nuse crate::abi::predefined::*;\n";
        for constant in self.handle_sections().flat_map(|(_, section)| &section.constants) {
            if let Some(id) = &constant.id {
                code += &format!("#[doc = \"`{0}`.\"] pub const {0}: u32 = {id};\n", constant.name);
            }
        }
        code + "}\n"
    }

    /// `impl Constants for ABI`, and the functions between ids and the predefined handles as integers.
    pub fn constants(&self, abi: &str) -> String {
        let mut code = format!("impl Constants for {abi} {{\n");
        for (constant, rust_type) in self.plain_constants() {
            let value = match &constant.value {
                // A callback that is a real function needs no recognising.
                _ if constant.symbol().is_some() => "usize::MAX".to_owned(),
                value if rust_type == "usize" && value.starts_with('-') => format!("{value}_isize as usize"),
                value => value.clone(),
            };
            code += &format!("const {}: {rust_type} = {value};\n", constant.rust_name());
        }
        let (mut decode, mut encode) = (String::new(), String::new());
        for (kind, section) in self.handle_sections() {
            for constant in section.constants.iter().filter(|constant| constant.id.is_some()) {
                let (value, id) = (constant.fortran.as_ref().unwrap_or(&constant.value), &constant.name);
                decode += &format!("(Kind::{kind}, {value}) => Some(ids::{id}),\n");
                encode += &format!("(Kind::{kind}, ids::{id}) => Some({value}),\n");
            }
        }
        for (signature, arms) in [
            ("predefined_id(kind: Kind, key: usize) -> Option<u32>", decode),
            ("predefined_handle(kind: Kind, key: u32) -> Option<usize>", encode),
        ] {
            code +=
                &format!("}}\n#[inline(always)] const fn {signature} {{ match (kind, key) {{\n{arms}_ => None }}\n");
        }
        code + "}\n"
    }

    pub(crate) fn handle_sections(&self) -> impl Iterator<Item = (&str, &Section)> {
        self.sections.iter().filter_map(|section| Some((handle_name(&section.c_type)?, section)))
    }

    /// All but the handles, each with its Rust type.
    fn plain_constants(&self) -> impl Iterator<Item = (&Constant, &'static str)> {
        self.sections.iter().filter(|section| !section.removed && handle_name(&section.c_type).is_none()).flat_map(
            |section| {
                let rust_type = match section.c_type.as_str() {
                    "MPI_Offset" => "i64",
                    c_type if c_type == "int" || c_type.starts_with("enum ") => "i32",
                    _ => "usize",
                };
                section.constants.iter().map(move |constant| (constant, rust_type))
            },
        )
    }
}
