//! The bodies of the functions: a module for each file in the table of functions.

pub(crate) mod abi;
pub(crate) mod access;
pub(crate) mod attribute;
pub(crate) mod buffered;
pub(crate) mod coll;
pub(crate) mod comm;
pub(crate) mod constructors;
pub(crate) mod datatype;
pub(crate) mod dynamic;
pub(crate) mod environment;
pub(crate) mod errors;
pub(crate) mod file;
pub(crate) mod generalized;
pub(crate) mod group;
pub(crate) mod info;
pub(crate) mod op;
pub(crate) mod p2p;
pub(crate) mod partitioned;
pub(crate) mod removed;
pub(crate) mod request;
pub(crate) mod session;
pub(crate) mod status;
pub(crate) mod tools;
pub(crate) mod topology;
pub(crate) mod window;
