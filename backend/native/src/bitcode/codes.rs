//! The numbers of LLVM's blocks and records. LLVM only ever adds to them.

pub mod block {
    pub const MODULE: u32 = 8;
    pub const ATTRIBUTE_LISTS: u32 = 9;
    pub const ATTRIBUTE_GROUPS: u32 = 10;
    pub const CONSTANTS: u32 = 11;
    pub const FUNCTION: u32 = 12;
    pub const METADATA: u32 = 15;
    pub const ATTACHMENTS: u32 = 16;
    pub const TYPES: u32 = 17;
    pub const STRING_TABLE: u32 = 23;
    pub const SYNC_SCOPES: u32 = 26;
}

pub mod module {
    pub const VERSION: u32 = 1;
    pub const TRIPLE: u32 = 2;
    pub const ASSEMBLY: u32 = 4;
    pub const VARIABLE: u32 = 7;
    pub const FUNCTION: u32 = 8;
    pub const ALIAS: u32 = 14;
    pub const INDIRECT_FUNCTION: u32 = 15;
}

pub mod metadata {
    pub const VALUE: u32 = 2;
    pub const NODE: u32 = 3;
    pub const DISTINCT_NODE: u32 = 5;
    pub const STRINGS: u32 = 35;
    /// Names, kinds, attachments and indexes, which nothing can refer to.
    pub const UNNUMBERED: [u32; 6] = [4, 6, 10, 36, 38, 39];
}

pub mod constant {
    pub const SET_TYPE: u32 = 1;
    pub const NULL: u32 = 2;
    pub const UNDEF: u32 = 3;
    pub const INTEGER: u32 = 4;
    pub const WIDE_INTEGER: u32 = 5;
    pub const FLOAT: u32 = 6;
    pub const AGGREGATE: u32 = 7;
    pub const STRING: u32 = 8;
    pub const C_STRING: u32 = 9;
    pub const BINARY: u32 = 10;
    pub const CAST: u32 = 11;
    pub const OLD_GEP: u32 = 12;
    pub const EXTRACT_ELEMENT: u32 = 14;
    pub const OLD_INBOUNDS_GEP: u32 = 20;
    pub const DATA: u32 = 22;
    pub const POISON: u32 = 26;
    pub const INLINE_ASSEMBLY: u32 = 30;
    pub const GEP: u32 = 32;
}

pub mod inst {
    pub const BINARY: u32 = 2;
    pub const CAST: u32 = 3;
    pub const EXTRACT_ELEMENT: u32 = 6;
    pub const INSERT_ELEMENT: u32 = 7;
    pub const SHUFFLE: u32 = 8;
    pub const RETURN: u32 = 10;
    pub const BRANCH: u32 = 11;
    pub const SWITCH: u32 = 12;
    pub const UNREACHABLE: u32 = 15;
    pub const PHI: u32 = 16;
    pub const ALLOCA: u32 = 19;
    pub const LOAD: u32 = 20;
    pub const EXTRACT_VALUE: u32 = 26;
    pub const INSERT_VALUE: u32 = 27;
    pub const COMPARE: u32 = 28;
    pub const SELECT: u32 = 29;
    pub const CALL: u32 = 34;
    pub const FENCE: u32 = 36;
    pub const ATOMIC_LOAD: u32 = 41;
    pub const GEP: u32 = 43;
    pub const STORE: u32 = 44;
    pub const ATOMIC_STORE: u32 = 45;
    pub const COMPARE_EXCHANGE: u32 = 46;
    pub const UNARY: u32 = 56;
    pub const FREEZE: u32 = 58;
    pub const ATOMIC_UPDATE: u32 = 59;

    pub const CALL_HAS_FAST_MATH: u64 = 1 << 17;
    pub const TERMINATORS: [u32; 4] = [RETURN, BRANCH, SWITCH, UNREACHABLE];
    pub const WITHOUT_RESULT: [u32; 7] =
        [RETURN, BRANCH, SWITCH, UNREACHABLE, FENCE, STORE, ATOMIC_STORE];
    /// The count of blocks, debug locations and debug records, none of which is an instruction.
    pub const IGNORED: [u32; 9] = [1, 33, 35, 61, 62, 63, 64, 65, 66];
}
