//! Whole jobs, a module for each part of the product.
mod coll;
mod launch;
mod local;
