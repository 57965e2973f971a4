//! Reads a handwritten digit through libonnxcc: `main digits.so sample.pgm`.

use std::ffi::{c_void, CStr, CString};
use std::os::raw::{c_char, c_int};
use std::{env, fs, ptr, slice};

const FLOAT32: i32 = 1;
const SIDE: usize = 28;

/// `onnxcc_tensor` of onnxcc.h
#[repr(C)]
struct Tensor {
    element_type: i32,
    rank: i32,
    dims: *const i64,
    data: *mut c_void,
    bytes: usize,
    capacity: usize,
}

#[link(name = "onnxcc")]
extern "C" {
    fn onnxcc_open(path: *const c_char, model: *mut *const c_void) -> c_int;
    fn onnxcc_close(model: *const c_void);
    fn onnxcc_session_create(
        model: *const c_void,
        options: *const c_void,
        session: *mut *mut c_void,
    ) -> c_int;
    fn onnxcc_session_run(session: *mut c_void, inputs: *const Tensor, outputs: *mut Tensor) -> c_int;
    fn onnxcc_session_error(session: *const c_void) -> *const c_char;
    fn onnxcc_session_destroy(session: *mut c_void);
}

/// A model with one input and one output, both of floats.
struct Session {
    model: *const c_void,
    session: *mut c_void,
}

impl Session {
    fn open(path: &str) -> Result<Session, String> {
        let name = CString::new(path).map_err(|error| error.to_string())?;
        let mut opened = Session { model: ptr::null(), session: ptr::null_mut() };
        if unsafe { onnxcc_open(name.as_ptr(), &mut opened.model) } != 0 {
            return Err(format!("{path} is not a compiled model"));
        }
        let status = unsafe { onnxcc_session_create(opened.model, ptr::null(), &mut opened.session) };
        opened.check(status)?;
        Ok(opened)
    }

    fn check(&self, status: c_int) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        Err(unsafe { CStr::from_ptr(onnxcc_session_error(self.session)) }.to_string_lossy().into())
    }

    /// The result belongs to the session, and lasts until its next run.
    fn run(&mut self, values: &[f32], dims: &[i64]) -> Result<&[f32], String> {
        assert_eq!(dims.iter().product::<i64>(), values.len() as i64);
        let mut output: Tensor = unsafe { std::mem::zeroed() };
        let input = Tensor {
            element_type: FLOAT32,
            rank: dims.len() as i32,
            dims: dims.as_ptr(),
            data: values.as_ptr() as *mut c_void,
            ..output
        };
        self.check(unsafe { onnxcc_session_run(self.session, &input, &mut output) })?;
        Ok(unsafe { slice::from_raw_parts(output.data as *const f32, output.bytes / 4) })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        unsafe {
            onnxcc_session_destroy(self.session);
            onnxcc_close(self.model);
        }
    }
}

fn main() -> Result<(), String> {
    let arguments: Vec<String> = env::args().collect();
    let (library, picture) = match &arguments[1..] {
        [library, picture] => (library, fs::read(picture).map_err(|error| error.to_string())?),
        _ => return Err("give the library and a PGM picture of 28 by 28 pixels".into()),
    };
    let start = picture.len().checked_sub(SIDE * SIDE).ok_or("the picture is too small")?;
    let pixels: Vec<f32> = picture[start..].iter().map(|&pixel| f32::from(pixel) / 255.0).collect();

    let mut session = Session::open(library)?;
    let scores = session.run(&pixels, &[1, 1, SIDE as i64, SIDE as i64])?;
    let best = (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
    println!("This is a {}.", best.ok_or("the model gave no scores")?);
    Ok(())
}
