//! The entries: for each function, the Rust that checks and converts its arguments, calls its body, stores its results
//! and reports its error. One entry serves every ABI and both widths.

use crate::{Function, Length, Mode, Parameter, Reference, Shape, Table, join};

impl Table {
    /// A module per chapter, with an entry per function.
    pub fn entries(&self) -> String {
        let mut code = String::new();
        for chapter in &self.chapters {
            let name = &chapter.name;
            code += &format!("pub mod {name} {{\nuse crate::chapters::{name}::*;\nuse crate::call::scope::*;\n");
            code.extend(chapter.functions.iter().map(|function| entry(function, name)));
            code += "}\n";
        }
        code
    }
}

/// The type in which an entry takes `parameter`.
pub(crate) fn raw_type(parameter: &Parameter) -> &'static str {
    match parameter.kind.shape() {
        _ if parameter.mode.is_indirect() || parameter.length.is_some() => "*mut std::ffi::c_void",
        Shape::Pointer => "*mut std::ffi::c_void",
        Shape::Int => "i32",
        Shape::Wide | Shape::Widening => "i64",
        Shape::Handle(_) => "usize",
    }
}

pub(crate) fn return_type(function: &Function) -> &'static str {
    match function.returns.as_deref() {
        None | Some("int") => "i32",
        Some("double") => "f64",
        Some("MPI_Aint") => "i64",
        Some(_handle) => "usize",
    }
}

fn entry(function: &Function, chapter: &str) -> String {
    let Function { name, parameters, .. } = function;
    let declarations =
        join(parameters.iter().map(|parameter| format!("r_{}: {}", parameter.name, raw_type(parameter))));
    let call = |arguments: Vec<String>| {
        format!(
            "crate::chapters::{chapter}::{}({})",
            function.body,
            join(function.leading.iter().cloned().chain(arguments))
        )
    };
    if function.returns.is_some() {
        let call = call(parameters.iter().map(|parameter| format!("r_{}", parameter.name)).collect());
        let returns = return_type(function);
        return format!(
            "#[inline] pub unsafe fn {name}<A: Abi>({declarations}) -> {returns} {{ unsafe {{ {call} }} }}\n"
        );
    }

    let mut steps = Steps { function, code: String::new(), done: Vec::new() };
    let passed: Vec<_> = parameters.iter().filter(|parameter| function.passes(parameter)).collect();
    let outputs: Vec<_> = parameters.iter().filter(|parameter| parameter.mode.is_output()).collect();
    let route = parameters.iter().find(|parameter| parameter.kind.route.is_some() && parameter.mode.is_input());
    let eager = route.into_iter().chain(passed.iter().copied()).filter(|parameter| !parameter.is_deferred());
    eager.for_each(|parameter| steps.read(parameter));
    passed.iter().for_each(|parameter| steps.read(parameter));
    outputs.iter().for_each(|parameter| steps.prepare(parameter));

    let borrow = |parameter: &Parameter| if parameter.is_deferred() { "&" } else { "" };
    let call = call(passed.iter().map(|parameter| format!("{}v_{}", borrow(parameter), parameter.name)).collect());
    let results = join(outputs.iter().map(|parameter| format!("o_{}", parameter.name)));
    steps.code += &format!("let ({results}) = {call}?;\n");
    parameters.iter().for_each(|parameter| steps.write(parameter));

    let (before, finder) = match route {
        Some(parameter) => {
            let (raw, object) = (&parameter.name, parameter.kind.route.as_deref().unwrap_or_default());
            let peek = format!("if r_{raw}.is_null() {{ 0 }} else {{ {} }}", load(parameter, "0"));
            let handle = if parameter.mode.is_indirect() { peek } else { format!("r_{raw}") };
            (format!("let object = {handle};"), format!("route_of::<A, {object}>"))
        }
        None => ("let object = 0;".to_owned(), "no_route".to_owned()),
    };
    let (inline, inline_steps) = if function.hot { ("always", "#[inline(always)]") } else { ("never", "") };
    format!(
        "#[inline({inline})] pub unsafe fn {name}<A: Abi>(large: bool, {declarations}) -> i32 {{ unsafe {{ {before}\n\
         match attempt({inline_steps} move || {{\n{}Ok(()) }}) {{\n\
         Ok(()) => 0, Err(failure) => fail::<A>(failure, &\"MPI_{name}\", large, {finder}, object) }} }} }}\n",
        steps.code
    )
}

/// The statements of one block, and the parameters that are converted by its end.
struct Steps<'a> {
    function: &'a Function,
    code: String,
    done: Vec<&'a str>,
}

impl<'a> Steps<'a> {
    fn read(&mut self, parameter: &'a Parameter) {
        let name = parameter.name.as_str();
        if self.done.contains(&name) {
            return;
        }
        if parameter.is_deferred() {
            let mut inner = Steps { function: self.function, code: String::new(), done: self.done.clone() };
            inner.convert(parameter);
            let length = if matches!(parameter.length, Some(Length::Open)) { "length: usize" } else { "" };
            self.code += &format!("let v_{name} = |{length}| -> Result<_> {{ {} Ok(v_{name}) }};\n", inner.code);
        } else {
            self.convert(parameter);
        }
        self.done.push(name);
    }

    fn read_references(&mut self, parameter: &'a Parameter) {
        for needed in parameter.references().filter_map(|need| self.function.parameter(&need.name)) {
            self.read(needed);
        }
    }

    fn convert(&mut self, parameter: &'a Parameter) {
        self.read_references(parameter);
        let Parameter { name, kind, mode, .. } = parameter;
        let read = |raw: &str| {
            let checked = expand(&kind.read, parameter, raw);
            match kind.shape() {
                Shape::Handle(handle) if parameter.nullable => {
                    format!("if A::id(Kind::{handle}, {raw}) == 0 {{ Ok(None) }} else {{ {checked}.map(Some) }}")
                }
                Shape::Handle(handle) if *mode == Mode::Free => {
                    format!("objects::handle::<A, _>(Kind::{handle}, {raw})")
                }
                _ => checked,
            }
        };
        let value = match &parameter.length {
            _ if *mode == Mode::Raw => format!("Ok(r_{name})"),
            Some(length) => {
                let element = format!("{{ let raw = {}; {} }}", load(parameter, "index"), read("raw"));
                format!("arrays::read(r_{name}, {}, |index| {element})", length_of(length, "length"))
            }
            None if mode.is_indirect() && kind.shape() != Shape::Pointer => {
                self.check(name, &format!("memory::non_null(r_{name})"));
                format!("{{ let raw = {}; {} }}", load(parameter, "0"), read("raw"))
            }
            None => read(&format!("r_{name}")),
        };
        self.code += &format!("let v_{name} = named({value}, &\"{name}\")?;\n");
    }

    /// Checks the address of an output before the body has any effect. A handle stays null if the call fails.
    fn prepare(&mut self, parameter: &'a Parameter) {
        self.read_references(parameter);
        let name = &parameter.name;
        match &parameter.length {
            Some(Length::Given(length)) => self.check(name, &format!("arrays::check(r_{name}, {})", value_of(length))),
            Some(Length::Open) => {}
            None if parameter.nullable || parameter.mode == Mode::Inout => {}
            None => {
                self.check(name, &format!("memory::non_null(r_{name})"));
                if parameter.mode == Mode::Out {
                    self.nullify(parameter);
                }
            }
        }
    }

    fn write(&mut self, parameter: &Parameter) {
        let name = &parameter.name;
        if parameter.mode == Mode::Free {
            self.nullify(parameter);
        }
        if !parameter.mode.is_output() {
            return;
        }
        let store = |index: &str| {
            let value = expand(&parameter.kind.write, parameter, "value");
            match parameter.kind.shape() {
                Shape::Pointer => value,
                Shape::Handle(kind) => {
                    format!("{value}.map(|id| memory::store_handle::<A>(Kind::{kind}, r_{name}, {index}, id))")
                }
                shape => format!("memory::store_integer(r_{name}, {index}, {}, {value})", is_wide(shape)),
            }
        };
        let written = match &parameter.length {
            Some(length) => {
                let room = length_of(length, "usize::MAX");
                format!("arrays::write(r_{name}, {room}, value, |index, value| {})", store("index"))
            }
            None => store("0"),
        };
        let pattern = if parameter.mode == Mode::Maybe { "Some(value)" } else { "value" };
        // A kind that stores through the address itself may have more to store, such as a length, when that is null.
        let is_optional = parameter.nullable && parameter.kind.shape() != Shape::Pointer;
        let wanted = if is_optional { format!(" && !r_{name}.is_null()") } else { String::new() };
        self.code += &format!("if let {pattern} = o_{name}{wanted} {{ named({written}, &\"{name}\")?; }}\n");
    }

    fn nullify(&mut self, parameter: &Parameter) {
        if let Shape::Handle(kind) = parameter.kind.shape() {
            self.code += &format!("memory::store_handle::<A>(Kind::{kind}, r_{}, 0, 0);\n", parameter.name);
        }
    }

    fn check(&mut self, name: &str, check: &str) {
        self.code += &format!("named({check}, &\"{name}\")?;\n");
    }
}

/// Reads element `index` at the address that `parameter` is.
fn load(parameter: &Parameter, index: &str) -> String {
    let name = &parameter.name;
    match parameter.kind.shape() {
        Shape::Handle(kind) => format!("memory::load_handle::<A>(Kind::{kind}, r_{name}, {index})"),
        Shape::Int => format!("memory::load::<i32>(r_{name}, {index})"),
        Shape::Pointer => format!("memory::load::<Address>(r_{name}, {index})"),
        shape => format!("memory::load_integer(r_{name}, {index}, {})", is_wide(shape)),
    }
}

fn is_wide(shape: Shape) -> &'static str {
    match shape {
        Shape::Wide => "true",
        Shape::Widening => "large",
        _ => "false",
    }
}

fn length_of(length: &Length, open: &str) -> String {
    match length {
        Length::Given(reference) => value_of(reference),
        Length::Open => open.to_owned(),
    }
}

fn value_of(reference: &Reference) -> String {
    format!("{}{}", if reference.is_constant() { "A::" } else { "v_" }, reference.name)
}

/// Fills in the expression of a kind.
fn expand(template: &str, parameter: &Parameter, value: &str) -> String {
    let mut text = template.replace('@', &format!("r_{}", parameter.name));
    for (need, number) in parameter.needs.iter().zip(1..) {
        text = text.replace(&format!("${number}"), &value_of(need));
        text = text.replace(&format!("%{number}"), &format!("r_{}", need.name));
    }
    text.replace('$', value)
}
