//! Finds the quads that a primitive covers.
//!
//! Every boundary and every interpolant is a linear function of the place on the screen, so nothing is clipped
//! or snapped. Pixels at which that could matter are marked instead.

use super::Frame;
use super::geometry::{Primitive, Vertex};

const VIEWPORTS: u32 = 16;

/// How near to a sample, in pixels, an edge may be for hardware to put it on the other side.
const MARGIN: f64 = 1.0 / 16.0;

/// The factors of x, y and 1.
type Plane = [f64; 3];

fn at(plane: Plane, [x, y]: [f64; 2]) -> f64 {
    plane[0] * x + plane[1] * y + plane[2]
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

#[derive(Clone, Copy)]
pub(super) struct Fragment {
    pub x: usize,
    pub y: usize,
    /// A bit for each sample. With none, it only completes its quad.
    pub coverage: u32,
}

impl Fragment {
    pub fn place(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        [self.x as f64 + x, self.y as f64 + y]
    }
}

pub(super) type Quad = [Fragment; 4];

pub(super) struct Shape {
    /// Each vertex's weight, divided by its w.
    weights: [Plane; 3],
    w: [f64; 3],
    z: [f64; 3],
    /// The inside is where all are positive.
    bounds: Vec<Plane>,
    pub layer: usize,
    pub is_front: bool,
}

impl Shape {
    /// `None` if it draws nothing. A point's weights are those of its corners, so that I and J run from 0 to 1.
    pub fn new(primitive: &Primitive, frame: &mut Frame) -> Option<Shape> {
        let (first, size) = (&primitive[0], frame.size as f64);
        let is_culled = |at: usize| primitive.iter().all(|vertex| vertex.cull_distances[at] < 0.0);
        if (0..first.cull_distances.len()).any(is_culled) {
            return None;
        }
        let left = f64::from(first.viewport);
        let vertices = [0, 1, 2].map(|at| &primitive[at % primitive.len()]);
        let mut corners = vertices.map(|vertex| {
            let [x, y, _, w] = vertex.position;
            [(x + w) * size / 2.0 + left * w, (y + w) * size / 2.0, w]
        });
        let is_point = primitive.len() == 1;
        if is_point {
            let [x, y, _, w] = first.position;
            if x.abs() > w || y.abs() > w {
                return None;
            }
            let radius = first.point_size.max(1.0) / 2.0 * w;
            for (corner, [x, y]) in corners.iter_mut().zip([[-1.0, -1.0], [1.0, -1.0], [-1.0, 1.0]])
            {
                *corner = [corner[0] + x * radius, corner[1] + y * radius, w];
            }
        }
        let crosses = [0, 1, 2].map(|at| {
            let (a, b) = (corners[(at + 1) % 3], corners[(at + 2) % 3]);
            [0, 1, 2]
                .map(|at| a[(at + 1) % 3] * b[(at + 2) % 3] - a[(at + 2) % 3] * b[(at + 1) % 3])
        });
        let determinant = dot(crosses[0], corners[0]);
        let is_lost = |vertex: &&Vertex| {
            vertex.clip_distances.iter().chain(&vertex.position).any(|value| !value.is_finite())
        };
        // Rounding decides which half of the screen a triangle covers if it all but touches the eye.
        let volume: f64 = corners.iter().map(|&corner| dot(corner, corner).sqrt()).product();
        let is_at_eye =
            corners.iter().any(|corner| corner[2] < 0.0) && determinant.abs() < 1e-6 * volume;
        // Vulkan does not say where a primitive goes if its viewport does not exist.
        let is_nowhere = first.viewport >= VIEWPORTS;
        if is_at_eye || is_nowhere || vertices.iter().any(is_lost) || !determinant.is_finite() {
            frame.is_near_edge.fill(true);
            return None;
        }
        if determinant == 0.0 {
            return None;
        }
        let weights = crosses.map(|cross| cross.map(|factor| factor / determinant));
        let spread = |values: [f64; 3]| [0, 1, 2].map(|at| dot(weights.map(|w| w[at]), values));
        let mut bounds = vec![weights[1], weights[2], [1.0, 0.0, -left]];
        match is_point {
            true => bounds.extend([[1.0, 0.0, 1.0], [1.0, 1.0, 0.0]].map(spread)),
            false => bounds.push(weights[0]),
        }
        let clips = 0..first.clip_distances.len();
        bounds.extend(clips.map(|at| spread(vertices.map(|vertex| vertex.clip_distances[at]))));
        Some(Shape {
            weights,
            w: vertices.map(|vertex| vertex.position[3]),
            z: vertices.map(|vertex| vertex.position[2]),
            bounds,
            layer: (first.layer as usize).min(frame.layers - 1),
            is_front: is_point || determinant < 0.0,
        })
    }

    /// I/w, J/w and 1/w.
    pub fn pull_model(&self, place: [f64; 2]) -> [f64; 3] {
        let [first, i, j] = self.weights.map(|weight| at(weight, place));
        [i, j, first + i + j]
    }

    pub fn perspective(&self, place: [f64; 2]) -> [f64; 2] {
        let [i, j, sum] = self.pull_model(place);
        [i / sum, j / sum]
    }

    pub fn linear(&self, place: [f64; 2]) -> [f64; 2] {
        [1, 2].map(|vertex| at(self.weights[vertex], place) * self.w[vertex])
    }

    pub fn depth(&self, place: [f64; 2]) -> f64 {
        dot(self.weights.map(|weight| at(weight, place)), self.z)
    }

    pub fn rasterise(&self, frame: &mut Frame) -> Vec<Quad> {
        let (size, positions) = (frame.size, Frame::sample_positions(frame.samples));
        let mut fragment = |x: usize, y: usize| {
            let mut fragment = Fragment { x, y, coverage: 0 };
            for (sample, &position) in positions.iter().enumerate() {
                let place = fragment.place(position);
                let is_inside = |margin: f64| {
                    self.bounds.iter().all(|&b| at(b, place) >= margin * b[0].hypot(b[1]))
                };
                fragment.coverage |= u32::from(is_inside(0.0)) << sample;
                frame.is_near_edge[(self.layer * size + y) * size + x] |=
                    is_inside(-MARGIN) && !is_inside(MARGIN);
            }
            fragment
        };
        let corners = (0..size * size / 4).map(|at| (at % (size / 2) * 2, at / (size / 2) * 2));
        let quads = corners.map(|(x, y)| [0, 1, 2, 3].map(|at| fragment(x + at % 2, y + at / 2)));
        quads.filter(|quad| quad.iter().any(|fragment| fragment.coverage != 0)).collect()
    }

    /// The place in the frame and the depth of each sample in `mask`.
    pub fn samples(&self, frame: &Frame, fragment: &Fragment, mask: u32) -> Vec<(usize, f32)> {
        let first =
            ((self.layer * frame.size + fragment.y) * frame.size + fragment.x) * frame.samples;
        let depth = |&position| self.depth(fragment.place(position)).clamp(0.0, 1.0) as f32;
        let all = (first..).zip(Frame::sample_positions(frame.samples).iter().map(depth));
        all.filter(|(place, _)| mask >> (place - first) & 1 != 0).collect()
    }

    pub fn write_depth(&self, frame: &mut Frame, fragment: &Fragment, mask: u32) {
        for (sample, depth) in self.samples(frame, fragment, mask) {
            frame.pixels[sample].get_or_insert_default().depth = Some(depth);
        }
    }
}
