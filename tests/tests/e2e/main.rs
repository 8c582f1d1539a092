//! End-to-end tests, through the public API and the command. They share one program, so that it links once.

mod backends;
mod builders;
mod codegen;
mod command;
mod embedding;
mod exchange;
mod gpu;
mod graph_passes;
mod interpreter;
mod libraries;
mod lowering;
mod onnx;
mod operators;
mod optimize;
mod pastes;
mod printer;
mod random_graphs;
mod relay;
mod sandbox;
mod schedules;
mod script;
mod sharing;
mod structure;
mod triage;
mod views;
