//! Whole jobs, a module for each part of the product.
mod launch;
