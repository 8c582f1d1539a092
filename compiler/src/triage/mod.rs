//! Finding the pass at fault, and shrinking the report.
