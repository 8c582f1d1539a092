# The toolchain for the playground, for those who use conda. `./dev` installs the same when it needs it.
name: tirlab
channels:
  - conda-forge
dependencies:
  - rust=1.96.0
  - rust-std-wasm32-unknown-unknown=1.96.0
  - trunk
  - binaryen
