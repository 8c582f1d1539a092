//! TVMScript.
