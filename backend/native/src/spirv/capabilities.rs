//! The capabilities that the compiler has. Refusing the others by name means that any instruction
//! which the translator does not know is malformed.

use spirv::Capability::{self, *};

use crate::{Result, lacks};

/// What a module's capabilities say about how it must be compiled.
#[derive(Clone, Copy, Default)]
pub struct Features {
    /// Its results may depend on the subgroup size.
    pub uses_subgroups: bool,
    /// A load may fault in a lane that was not meant to run it.
    pub may_fault: bool,
    /// It may interpolate an input at a place of its own choice.
    pub interpolates: bool,
    pub has_doubles: bool,
}

impl Features {
    pub fn add(&mut self, number: u32) -> Result<()> {
        let unknown = || lacks(format_args!("the SPIR-V capability {number}"));
        match Capability::from_u32(number).ok_or_else(unknown)? {
            GroupNonUniform
            | GroupNonUniformVote
            | GroupNonUniformArithmetic
            | GroupNonUniformBallot
            | GroupNonUniformShuffle
            | GroupNonUniformShuffleRelative
            | GroupNonUniformClustered
            | GroupNonUniformQuad
            | GroupNonUniformRotateKHR
            | SubgroupBallotKHR
            | SubgroupVoteKHR
            | QuadControlKHR => self.uses_subgroups = true,

            PhysicalStorageBufferAddresses | RuntimeDescriptorArray | ShaderNonUniform => {
                self.may_fault = true
            }

            InterpolationFunction => self.interpolates = true,
            Float64 => self.has_doubles = true,
            // The stages that these allow are refused when an entry point has them.
            Geometry
            | GeometryPointSize
            | GeometryStreams
            | Tessellation
            | TessellationPointSize
            | TransformFeedback
            | MeshShadingEXT => {}

            Matrix
            | Shader
            | Float16
            | Int8
            | Int16
            | Int64
            | Int64Atomics
            | ClipDistance
            | CullDistance
            | SampleRateShading
            | DerivativeControl
            | ComputeDerivativeGroupLinearKHR
            | ComputeDerivativeGroupQuadsKHR
            | DrawParameters
            | DeviceGroup
            | MultiView
            | MultiViewport
            | ShaderLayer
            | ShaderViewportIndex
            | ShaderViewportIndexLayerEXT
            | StencilExportEXT
            | SampleMaskPostDepthCoverage
            | DemoteToHelperInvocation
            | ExpectAssumeKHR
            | ReplicatedCompositesEXT
            | VulkanMemoryModel
            | VulkanMemoryModelDeviceScope
            | VariablePointers
            | VariablePointersStorageBuffer => {}

            ImageGatherExtended
            | StorageImageMultisample
            | ImageCubeArray
            | InputAttachment
            | MinLod
            | SparseResidency
            | Sampled1D
            | Image1D
            | SampledCubeArray
            | SampledBuffer
            | ImageBuffer
            | ImageMSArray
            | StorageImageExtendedFormats
            | ImageQuery
            | StorageImageReadWithoutFormat
            | StorageImageWriteWithoutFormat
            | ImageGatherBiasLodAMD
            | ImageReadWriteLodAMD => {}

            // Descriptors may differ between lanes whether or not anything says so.
            UniformBufferArrayDynamicIndexing
            | SampledImageArrayDynamicIndexing
            | StorageBufferArrayDynamicIndexing
            | StorageImageArrayDynamicIndexing
            | InputAttachmentArrayDynamicIndexing
            | UniformTexelBufferArrayDynamicIndexing
            | StorageTexelBufferArrayDynamicIndexing
            | UniformBufferArrayNonUniformIndexing
            | SampledImageArrayNonUniformIndexing
            | StorageBufferArrayNonUniformIndexing
            | StorageImageArrayNonUniformIndexing
            | InputAttachmentArrayNonUniformIndexing
            | UniformTexelBufferArrayNonUniformIndexing
            | StorageTexelBufferArrayNonUniformIndexing => {}

            StorageBuffer16BitAccess
            | UniformAndStorageBuffer16BitAccess
            | StoragePushConstant16
            | StorageInputOutput16
            | StorageBuffer8BitAccess
            | UniformAndStorageBuffer8BitAccess
            | StoragePushConstant8
            | WorkgroupMemoryExplicitLayoutKHR
            | WorkgroupMemoryExplicitLayout8BitAccessKHR
            | WorkgroupMemoryExplicitLayout16BitAccessKHR => {}

            DenormPreserve
            | DenormFlushToZero
            | SignedZeroInfNanPreserve
            | RoundingModeRTE
            | RoundingModeRTZ
            | FloatControls2
            | DotProduct
            | DotProductInputAll
            | DotProductInput4x8Bit
            | DotProductInput4x8BitPacked
            | AtomicFloat32AddEXT
            | AtomicFloat64AddEXT
            | AtomicFloat32MinMaxEXT
            | AtomicFloat64MinMaxEXT => {}

            CooperativeMatrixKHR | CooperativeMatrixNV => {
                return Err(lacks("cooperative matrices"));
            }
            RayQueryKHR | RayTracingKHR | RayTracingNV => return Err(lacks("ray tracing")),
            other => return Err(lacks(format_args!("the SPIR-V capability {other:?}"))),
        }
        Ok(())
    }
}
