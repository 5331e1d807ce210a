//! What checking and profiling need to know of each function: what it does, and where its arguments are.

use crate::{Function, Mode, Parameter, Shape, Table, join};

/// The variants of `rmpi_c::watch::Argument` that a parameter of each name is.
const ARGUMENTS: &[(&[&str], &[&str])] = &[
    (&["sendbuf"], &["SendBuffer"]),
    (&["recvbuf"], &["RecvBuffer"]),
    (&["buf", "buffer"], &["SendBuffer", "RecvBuffer"]),
    (&["sendcount", "target_count"], &["SendCount"]),
    (&["recvcount"], &["RecvCount"]),
    (&["count", "incount"], &["SendCount", "RecvCount"]),
    (&["sendcounts"], &["SendCounts"]),
    (&["recvcounts"], &["RecvCounts"]),
    (&["sdispls"], &["SendPlaces"]),
    (&["rdispls"], &["RecvPlaces"]),
    (&["displs"], &["SendPlaces", "RecvPlaces"]),
    (&["sendtype", "target_datatype"], &["SendType"]),
    (&["recvtype"], &["RecvType"]),
    (&["datatype"], &["SendType", "RecvType"]),
    (&["sendtypes"], &["SendTypes"]),
    (&["recvtypes"], &["RecvTypes"]),
    (&["sendtag"], &["SendTag"]),
    (&["recvtag"], &["RecvTag"]),
    (&["tag"], &["SendTag", "RecvTag"]),
    (&["dest", "target_rank"], &["Dest"]),
    (&["source"], &["Source"]),
    (&["comm", "comm_old", "local_comm", "intercomm"], &["Comm"]),
    (&["win"], &["Window"]),
    (&["root"], &["Root"]),
    (&["op"], &["Op"]),
    (&["partitions"], &["Partitions"]),
    (&["status"], &["Status"]),
    (&["flag"], &["Flag"]),
    (&["message"], &["Message"]),
    (&["request", "array_of_requests"], &["Request"]),
];

/// The functions whose new handles are not the program's to free, or that it may use after it has freed them.
const UNTRACKED: &[&str] = &[
    "Comm_get_parent",
    "Grequest_start",
    "Type_create_f90_complex",
    "Type_create_f90_integer",
    "Type_create_f90_real",
    "File_get_view",
];

impl Table {
    /// A static `rmpi_c::watch::Function` for each function that returns an error code, under its name.
    pub fn watched(&self) -> String {
        let all = self.chapters.iter().flat_map(|chapter| chapter.functions.iter().map(|it| (&chapter.name, it)));
        let coded = all.filter(|(_, function)| function.returns.is_none());
        coded.enumerate().map(|(number, (chapter, function))| describe(function, chapter, number)).collect()
    }
}

fn describe(function: &Function, chapter: &str, number: usize) -> String {
    let Function { name, anytime, parameters, .. } = function;
    let arguments = parameters.iter().enumerate().flat_map(|(at, parameter)| {
        let is_input = parameter.mode.is_input();
        let found = ARGUMENTS.iter().find(|(names, _)| names.contains(&parameter.name.as_str()));
        let variants = found.map_or(&[][..], |found| found.1).iter().filter(move |&&it| is_input || it != "Comm");
        variants.map(move |variant| format!("(Argument::{variant}, {at})"))
    });
    let handles = |mode| {
        let handle = |(at, parameter): (usize, &Parameter)| match parameter.kind.shape() {
            Shape::Handle(kind) if parameter.mode == mode && parameter.length.is_none() => {
                Some(format!("(Kind::{kind}, {at})"))
            }
            _ => None,
        };
        join(parameters.iter().enumerate().filter_map(handle).filter(|_| !UNTRACKED.contains(&name.as_str())))
    };
    format!(
        "pub static {name}: Function = Function {{ name: \"MPI_{name}\", number: {number}, anytime: {anytime}, \
         role: Role::{}, places: places(&[{}]), made: &[{}], freed: &[{}] }};\n",
        role(function, chapter),
        join(arguments),
        handles(Mode::Out),
        handles(Mode::Free),
    )
}

fn role(function: &Function, chapter: &str) -> String {
    let (name, has) = (function.name.as_str(), |name| function.parameter(name).is_some());
    let form = match () {
        () if name.ends_with("_init") => "Form::Persistent",
        () if has("request") => "Form::Nonblocking",
        () => "Form::Blocking",
    };
    fn is(parameter: &Parameter, kinds: &[&str]) -> bool {
        matches!(parameter.kind.shape(), Shape::Handle(kind) if kinds.contains(&kind))
    }
    let takes_comm = function.parameters.iter().any(|it| it.mode.is_input() && is(it, &["Comm"]));
    let makes_object = function.parameters.iter().any(|it| it.mode == Mode::Out && is(it, &["Comm", "File", "Win"]));
    let manner = match function.leading.as_deref() {
        _ if chapter == "buffered" => "Buffered",
        _ if name.to_lowercase().trim_start_matches('i').starts_with("rsend") => "Ready",
        Some("Mode::Synchronous") => "Synchronous",
        _ => "Standard",
    };
    match chapter {
        "p2p" if has("message") && has("buf") => "ReceiveClaimed".into(),
        "p2p" if has("message") => "Claim".into(),
        "p2p" | "buffered" if has("buf") || has("sendbuf") => format!("Transfer({form}, Manner::{manner})"),
        "coll" => {
            let base = name.trim_end_matches("_init").trim_start_matches('I').split('_');
            let base: String = base.map(|word| word[..1].to_uppercase() + &word[1..]).collect();
            format!("Collective({form}, Which::{base})")
        }
        "access" => "Access".into(),
        "partitioned" if has("dest") => "PartitionedSend".into(),
        "partitioned" if has("source") => "PartitionedReceive".into(),
        "file" if has("buf") && has("count") => "FileAccess".into(),
        "request" if name.starts_with("Wait") => "Wait".into(),
        "request" if name.starts_with("Start") => "Start".into(),
        // Only the members of the group call this one.
        _ if takes_comm && makes_object && name != "Comm_create_group" => format!("Together({form})"),
        _ => "Other".into(),
    }
}
