macro_rules! intrinsics {
    ($($(#[$doc:meta])* $variant:ident $name:literal $arity:literal,)*) => {
        /// A built-in function that every engine runs. Unless noted, arguments and result share a float type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Intrinsic {
            $(#[doc = concat!("`T.", $name, "`.")] $(#[$doc])* $variant,)*
        }

        impl Intrinsic {
            /// Every intrinsic.
            pub const ALL: &[Intrinsic] = &[$(Intrinsic::$variant,)*];

            /// The name after `T.`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Intrinsic::$variant => $name,)*
                }
            }

            /// The number of its arguments.
            pub fn arity(self) -> usize {
                match self {
                    $(Intrinsic::$variant => $arity,)*
                }
            }

            /// The intrinsic that TVMScript calls `name`.
            pub fn named(name: &str) -> Option<Intrinsic> {
                match name {
                    $($name => Some(Intrinsic::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

intrinsics! {
    Exp "exp" 1,
    Exp2 "exp2" 1,
    Exp10 "exp10" 1,
    Log "log" 1,
    Log2 "log2" 1,
    Log10 "log10" 1,
    Log1p "log1p" 1,
    Sqrt "sqrt" 1,
    Rsqrt "rsqrt" 1,
    Sigmoid "sigmoid" 1,
    Erf "erf" 1,
    Sin "sin" 1,
    Cos "cos" 1,
    Tan "tan" 1,
    Asin "asin" 1,
    Acos "acos" 1,
    Atan "atan" 1,
    Atan2 "atan2" 2,
    Sinh "sinh" 1,
    Cosh "cosh" 1,
    Tanh "tanh" 1,
    Asinh "asinh" 1,
    Acosh "acosh" 1,
    Atanh "atanh" 1,
    Pow "pow" 2,
    Hypot "hypot" 2,
    CopySign "copysign" 2,
    NextAfter "nextafter" 2,
    /// Also for integers.
    Abs "abs" 1,
    Floor "floor" 1,
    Ceil "ceil" 1,
    Trunc "trunc" 1,
    /// Ties go to even.
    Round "round" 1,
    /// Gives bool.
    IsNan "isnan" 1,
    /// For integers.
    Popcount "popcount" 1,
    /// Leading zero bits of an integer, as an int32.
    Clz "clz" 1,
    /// Of two int32s, each taken as two int16s: the sum of the two products, as an int32.
    Dot2 "dot2" 2,
    /// Of two int32s, the first taken as four uint8s and the second as four int8s: the sum of the four products.
    Dot4 "dot4" 2,
    /// For integers and bool.
    BitNot "bitwise_not" 1,
    /// The same bits as the expression's type.
    Reinterpret "reinterpret" 1,
    /// `(condition, a, b)` of any type. Only the chosen arm is computed.
    IfThenElse "if_then_else" 3,
    /// A promise about a bool, of type void. It computes nothing and is never trusted.
    Assume "assume" 1,
    /// The address of the element that a load names, which is not read.
    AddressOf "address_of" 1,
    /// `(index, extent)`: the index, after trapping unless `0 <= index < extent`.
    /// It keeps a dimension's bound once a buffer has been flattened.
    CheckedIndex "checked_index" 2,
}
