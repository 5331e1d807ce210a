//! Whole jobs, a module for each part of the product.
mod abi;
mod coll;
mod coll_sm;
mod comm;
mod coverage;
mod dynamic;
mod fortran;
mod hang;
mod io;
mod launch;
mod local;
mod machine;
mod p2p;
mod perf;
mod plugins;
mod tools;
mod window;
