//! Holds this module to AMD's own headers and libraries, none of which needs a GPU. `ci/hip` runs these tests.

use std::ffi::CString;
use std::mem::offset_of;

use canele_base::{Claims, MemoryKind, Settings, VendorLibrary};

use super::compiler::Compiler;
use super::library::Runtime;
use super::table::*;
use crate::Gpu;
use crate::driver::Handle;
use crate::sources::Source;

/// Optional entry points that ROCm 5.2 lacks.
const AFTER_5_2: [&str; 2] = ["hipPointerSetAttribute", "hipGetDevicePropertiesR0600"];

/// C's name for a type of our tables. An enumeration is compatible with `unsigned`.
fn in_c(rust: &str) -> String {
    if let Some(pointee) = rust.strip_prefix("*mut ") {
        return format!("{} *", in_c(pointee));
    }
    if let Some(pointee) = rust.strip_prefix("*const ") {
        return format!("{} const *", in_c(pointee));
    }
    let name = match rust {
        "c_void" => "void",
        "c_char" => "char",
        "c_int" | "Version" => "int",
        "c_uint" | "Code" => "unsigned",
        "u32" => "uint32_t",
        "u64" => "uint64_t",
        "usize" => "size_t",
        "Address" => "void *",
        "ConstAddress" => "const void *",
        "Stream" => "hipStream_t",
        "Event" => "hipEvent_t",
        "Module" => "hipModule_t",
        "Kernel" => "hipFunction_t",
        "Handle" => "hipIpcMemHandle_t",
        "Properties" => "hipDeviceProp_t",
        "Compilation" => "hiprtcProgram",
        "Agent" => "hsa_agent_t",
        "Allocator" => "__typeof__(void *(*)(size_t))",
        name => name,
    };
    name.into()
}

fn claim_signature(claims: &mut Claims, &(name, _, parameters, result): &(&str, bool, &[&str], &str)) {
    let parameters: Vec<_> = parameters.iter().map(|parameter| in_c(parameter)).collect();
    let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    let result = in_c(if result.is_empty() { "Code" } else { result });
    // The newer name is a macro's work, so the older one stands for both.
    let name = name.trim_end_matches("R0600");
    claims.that(format!("__builtin_types_compatible_p(__typeof__({name}), {result}({parameters}))"));
}

/// The headers are those of pkg-config's `hip`, and `HIP_MAJOR` says which they are.
#[test]
#[ignore = "needs AMD's headers"]
fn the_declarations_agree_with_the_headers() {
    let major: i32 = std::env::var("HIP_MAJOR").expect("HIP_MAJOR").parse().unwrap();
    let (version, mut claims) = (Version(major * 10_000_000), Claims::default());
    let mut headers = vec!["hip/hip_runtime_api.h", "hsa/hsa_ext_amd.h"];
    claims.number("HIP_VERSION / 10000000", version.major().into());
    claims.that("HIP_VERSION / 100000 % 100 == HIP_VERSION_MINOR");

    for entry @ (name, is_required, ..) in Table::DECLARED {
        if major > 5 || *is_required || !AFTER_5_2.contains(name) {
            claim_signature(&mut claims, entry);
        }
    }
    // Our copy of ROCm 7's headers has none for hipRTC.
    if major < 7 {
        headers.push("hip/hiprtc.h");
        Compiler::DECLARED.iter().for_each(|entry| claim_signature(&mut claims, entry));
    }

    CONSTANTS.iter().for_each(|&(name, value)| claims.number(name, value));
    let (host, device) = version.memory_types();
    claims.number("hipMemoryTypeHost", host.into());
    claims.number("hipMemoryTypeDevice", device.into());
    claims.number("hipIpcMemLazyEnablePeerAccess", (*version.import_flags().last().unwrap()).into());

    claims.that(format!("sizeof(hipIpcMemHandle_t) == {}", size_of::<Handle>()));
    claims.shape::<Agent>("hsa_agent_t");
    macro_rules! fields {
        ($type:ident { $($field:ident),* }, $kind:expr) => {
            claims.offset(stringify!($type), $kind, offset_of!($type, kind));
            $(claims.offset(stringify!($type), stringify!($field), offset_of!($type, $field));)*
        };
    }
    claims.shape::<hipPointerAttribute_t>("hipPointerAttribute_t");
    let kind = if major == 5 { "memoryType" } else { "type" };
    fields!(hipPointerAttribute_t { device, devicePointer, hostPointer, isManaged, allocationFlags }, kind);
    fields!(
        hsa_amd_pointer_info_t { size, agentBaseAddress, hostBaseAddress, sizeInBytes, userData, agentOwner },
        "type"
    );
    claims.that(format!("sizeof(hipDeviceProp_t) <= {}", size_of::<Properties>()));
    let architecture = if major == 5 { Properties::ARCHITECTURE } else { Properties::ARCHITECTURE_R0600 };
    claims.offset("hipDeviceProp_t", "gcnArchName", architecture);

    claims.check(&headers, Some("hip"), "ci/hip");
}

fn settings() -> Settings {
    let settings = Settings::from_env().unwrap().0;
    assert!(settings.hip_library.is_some(), "CANELE_HIP_LIBRARY must name AMD's runtime");
    settings
}

#[test]
#[ignore = "needs AMD's runtime"]
fn a_runtime_that_is_loaded_late_is_found_and_left_unstarted() {
    let (settings, threads) = (settings(), || std::fs::read_dir("/proc/self/task").unwrap().count());
    let (hip, mut gpu) = (super::Hip::expect(&settings).unwrap(), Gpu::new(&settings));
    let mut kind = || gpu.locate([0_u8; 8].as_mut_ptr(), 8, None).unwrap().kind();
    assert!(kind() == MemoryKind::Host && hip.0.watch.runtime().is_none());

    // SAFETY: it is the runtime.
    unsafe { VendorLibrary::open(settings.hip_library.as_ref().unwrap()) }.unwrap();
    let before = threads();
    let table = hip.0.watch.runtime().expect("it has every required entry").table;
    assert!(table.hsa_system_get_info.is_some() && table.hsa_amd_pointer_info.is_some());
    assert!(kind() == MemoryKind::Host && !table.is_running() && threads() == before);

    // Were it asked all the same, it would disown host memory, with a GPU or without.
    assert!(hip.0.pointers.allocation(&table, (&raw const before) as u64).unwrap().is_none());
    assert!(hip.runtime().version().unwrap().major() >= 5);
    assert!(table.error("it", hipErrorNoDevice).to_string().contains("hipErrorNoDevice"));
}

fn kernel_defined_by(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("KERNEL(").or(line.strip_prefix("extern \"C\" __global__ void "))?;
    rest.split([',', '(']).next()
}

#[test]
#[ignore = "needs AMD's compiler"]
fn every_kernel_compiles_for_mi200_and_mi300() {
    let compiler = Compiler::of(&Runtime::open(&settings()).unwrap()).unwrap();
    let of_tools = [
        include_str!("../../../tools/src/check/restride.cu"),
        include_str!("../../../examples/src/stencil/kernel.cu"),
    ];
    let texts = Source::ALL.map(|source| source.text().to_str().unwrap()).into_iter().chain(of_tools);
    for text in texts {
        let kernels: Vec<_> = text.lines().filter_map(kernel_defined_by).collect();
        assert!(!kernels.is_empty());
        // An ELF file names its processor in the low byte of its flags.
        for (architecture, number) in [("gfx90a:sramecc+:xnack-", 0x3f), ("gfx942", 0x4c)] {
            let began = std::time::Instant::now();
            let code = compiler.compile(&CString::new(text).unwrap(), Some(architecture)).unwrap();
            println!("{kernels:?} for {architecture}: {} bytes in {:.1?}", code.len(), began.elapsed());
            assert!(code.starts_with(b"\x7fELF") && code[48] == number);
            for descriptor in kernels.iter().map(|name| format!("{name}.kd\0")) {
                assert!(
                    code.windows(descriptor.len()).any(|bytes| bytes == descriptor.as_bytes()),
                    "{descriptor}"
                );
            }
        }
    }
    let error = compiler.compile(c"int x = unheard_of;", Some("gfx90a")).unwrap_err().to_string();
    assert!(error.contains("HIPRTC_ERROR_COMPILATION") && error.contains("unheard_of"), "{error}");
}
