//! Finds where a direction meets a cube, and how fast that place moves.

use super::Translator;
use crate::ir::float_compare::{EQUAL, GREATER, LESS};
use crate::ir::{Float, Op, Value};

impl Translator<'_> {
    /// The hardware wants a place on a face, from 1 to 2, and the face plus eight for each layer.
    pub(super) fn project_on_cube(
        &mut self,
        position: &mut Vec<Value>,
        layer: Option<Value>,
        gradients: &mut Vec<Value>,
    ) {
        let mut m = self.math(Float::Single);
        let [s, t, twice_major, face] =
            [Op::CubeS, Op::CubeT, Op::CubeMajor, Op::CubeId].map(|op| m.b.op(op, position));
        let size = m.abs(twice_major);
        let (scale, middle, eight) = (m.inverse(size), m.number(1.5), m.number(8.0));
        let placed = [s, t].map(|own| m.mad(own, scale, middle));
        *position =
            vec![placed[0], placed[1], layer.map_or(face, |layer| m.mad(layer, eight, face))];
        for [x, y, z] in std::mem::take(gradients).as_chunks().0.iter().copied() {
            let (is_x, is_z) =
                (m.compare_with(LESS, face, 2.0), m.compare_with(GREATER | EQUAL, face, 4.0));
            let is_negative = m.compare_with(LESS, twice_major, 0.0);
            let [signed_x, signed_y, signed_z] = [x, y, z].map(|own| {
                let negated = m.neg(own);
                m.select(is_negative, negated, own)
            });
            let (minus_y, minus_signed_z) = (m.neg(y), m.neg(signed_z));
            // On the faces of x, of y and of z: the change in s, in t and in the major axis's size.
            let changes = [
                [minus_signed_z, x, signed_x],
                [minus_y, signed_z, minus_y],
                [signed_x, signed_y, signed_z],
            ];
            let [ds, dt, major] = changes.map(|[on_x, on_y, on_z]| {
                let other = m.select(is_z, on_z, on_y);
                m.select(is_x, on_x, other)
            });
            let twice = m.with(Op::FMul, major, 2.0);
            let growth = m.mul(twice, scale);
            gradients.extend([(ds, s), (dt, t)].map(|(change, own)| {
                let relative = m.less_product(change, own, growth);
                m.mul(relative, scale)
            }));
        }
    }
}
