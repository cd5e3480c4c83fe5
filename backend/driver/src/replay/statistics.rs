//! Asks the driver to describe a pipeline's code.

use std::ptr::null;

use wavesmith_core::Error;
use wavesmith_vulkan::vk::{self, Handle, PipelineCreateFlags2 as Flags};
use wavesmith_vulkan::{command, enumerate};

use super::{Prepared, Replay, failure, missing};
use crate::job::Executable;

impl Replay<'_> {
    /// Compiles the pipeline. The device must be for [`super::Purpose::Statistics`].
    pub fn executables(&mut self, pipeline: Prepared) -> Result<Vec<Executable>, Error> {
        let (id, info) = self.prepared[pipeline.0];
        // SAFETY: the replay holds all that `info` points to.
        let pipeline = unsafe {
            let edited = info.edited(info.flags() | Flags::CAPTURE_STATISTICS_KHR);
            let edited = edited.ok_or_else(|| missing("statistics for this pipeline"))?;
            self.device.pipelines.create(&edited.info, Handle::null(), null())
        };
        let pipeline = pipeline.map_err(failure("creating the pipeline"))?;
        self.adopt(id, pipeline);

        let (device, look_up) = (self.device.handle(), self.device.look_up);
        // SAFETY: the pipeline is alive and has its statistics, and `enumerate` makes room for each
        // list. A statistic's format says which member of its value is set.
        unsafe {
            let (list, describe) =
                command!(look_up, device, PFN_vkGetPipelineExecutablePropertiesKHR)
                    .zip(command!(look_up, device, PFN_vkGetPipelineExecutableStatisticsKHR))
                    .ok_or_else(|| missing("statistics"))?;
            let info = vk::PipelineInfoKHR { pipeline, ..Default::default() };
            let all = enumerate(|count, all| list(device, &info, count, all));
            let executable =
                |(executable_index, properties): (_, vk::PipelineExecutablePropertiesKHR)| {
                    let info = vk::PipelineExecutableInfoKHR {
                        pipeline,
                        executable_index,
                        ..Default::default()
                    };
                    let statistics = enumerate(|count, all| describe(device, &info, count, all))?
                        .into_iter()
                        .filter(|each| {
                            each.format == vk::PipelineExecutableStatisticFormatKHR::UINT64
                        })
                        .map(|each| (each.name.to_string(), each.value.u64));
                    Ok(Executable {
                        stages: properties.stages.bits(),
                        subgroup_size: properties.subgroup_size,
                        statistics: statistics.collect(),
                    })
                };
            all.and_then(|all| (0..).zip(all).map(executable).collect())
                .map_err(failure("reading statistics"))
        }
    }
}
