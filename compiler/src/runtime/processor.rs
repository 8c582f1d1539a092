//! The processor that this process runs on.

use tirlab_codegen::InstructionSet;

/// The most that this processor has, if machine code can run here at all.
pub(crate) fn detect() -> Option<InstructionSet> {
    std::cfg_select! {
        all(target_arch = "x86_64", unix) => {
            use std::is_x86_feature_detected as has;
            let has_bit_operations = has!("bmi1") && has!("bmi2") && has!("lzcnt");
            let levels = [
                (InstructionSet::Sse42, has!("sse4.2") && has!("popcnt")),
                (InstructionSet::Avx2, has!("avx2") && has!("fma") && has!("f16c") && has_bit_operations),
                (InstructionSet::Avx512, has!("avx512f") && has!("avx512vl") && has!("avx512dq") && has!("avx512bw")),
                (InstructionSet::Avx512Vnni, has!("avx512vnni")),
            ];
            levels.into_iter().map_while(|(level, is_present)| is_present.then_some(level)).last()
        }
        all(target_arch = "aarch64", unix) => Some(InstructionSet::Neon),
        _ => None,
    }
}
