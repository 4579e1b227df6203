//! The outputs of an operator that has nothing to sum.

use cubecl::prelude::*;

use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};

/// `buffer` may hold floats or indices.
pub(crate) fn fill_with_zeros<R: Runtime>(gpu: &Gpu<R>, buffer: &Buffer) {
    if buffer.len() > 0 {
        let cubes = cubes_for(buffer.len());
        zeros::launch(&gpu.client, cubes, units(), buffer.arg(), buffer.element());
    }
}

#[cube(launch)]
fn zeros<T: Numeric>(output: &mut Array<T>, #[define(T)] _type: StorageType) {
    let at = unit_number() as usize;
    if at < output.len() {
        output[at] = T::from_int(0);
    }
}

#[cfg(test)]
mod tests {
    use convkit_geometry::operator::{Kind, Spec};
    use cubecl::ir::FloatKind;
    use cubecl::wgpu::WgpuRuntime;

    use super::*;
    use crate::types::float;

    #[test]
    #[ignore = "needs a GPU adapter"]
    fn indices_are_zeroed_as_i32_beside_half_floats() {
        let gpu = Gpu::<WgpuRuntime>::new(&Default::default(), float(FloatKind::F16));
        let handle = gpu.client.create_from_slice(i32::as_bytes(&[-7; 301]));
        let spec = Spec::per_channel(300).of_kind(Kind::Index);
        fill_with_zeros(&gpu, &gpu.input("indices", &spec, handle.clone()).unwrap());

        cubecl::future::block_on(gpu.client.sync()).unwrap();
        let bytes = gpu.client.read_one(handle).unwrap();
        assert_eq!(i32::from_bytes(&bytes)[..300], [0; 300]);
        assert_eq!(i32::from_bytes(&bytes)[300], -7);
    }
}
