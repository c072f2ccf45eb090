//! The core with no I/O: properties of its parsers and guards, and a seeded simulation of the engine.

mod properties;
mod simulation;
mod world;
