//! Type inference: a driver that knows no operator, and one rule for each dialect.

pub trait Rule: Send + Sync {}
