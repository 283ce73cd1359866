//! Platform files: what is accepted, and what an error says.

use arm_lab::{Platform, root};

const VM: &str = "[[vm]]\nname = 'a'\nprogram = 'spin'\n";

#[test]
fn every_platform_in_the_tree_is_valid() {
    for entry in std::fs::read_dir(root().join("hypervisor/platforms")).unwrap() {
        Platform::load(&entry.unwrap().path()).unwrap();
    }
}

#[test]
fn every_key_of_the_first_release_is_read() {
    let platform = Platform::load(&root().join("samples/config/platform.toml")).unwrap();
    assert_eq!((platform.log_size, platform.trace_mask, platform.id(0)), (8 << 20, 0b110, 3));
    assert_eq!(platform.partitions[1].device.unwrap().irq, Some(34));
}

#[test]
fn sizes_masks_and_rights_have_several_spellings() {
    let top = "\u{feff}log_size = '16 MB'\r\ntrace_mask = ['sched', 'trap']\r\nsecure_trace_mask = '0xffffffffffffffff'";
    let platform =
        Platform::parse(&format!("{top}\n{VM}log_access = 1\ncan_access_trace_mask = false"))
            .unwrap();
    assert_eq!(
        (platform.log_size, platform.trace_mask, platform.secure_trace_mask),
        (16 << 20, 0b1010, !0)
    );
    assert!(platform.partitions[0].log_access && !platform.partitions[0].can_access_trace_mask);
}

#[test]
fn errors_name_the_field() {
    let device = "kind = 'process'\ndevice = { address = 0x9010000, size = 4096 }";
    let two_claims = format!("{device}\n[[vm]]\nname = 'b'\nprogram = 'spin'\n{device}");
    let uncore = "uncore_pmu = { address = 0x9010000, size = 4096 }";
    let claim = "enable_uncore_pmu_passthru = 1";
    let second = |rest: &str| format!("{claim}\n[[vm]]\nname = 'b'\nprogram = 'spin'\n{rest}");
    for (top, vm, expected) in [
        (
            "vmprofiler_period_us = 49",
            "",
            "vmprofiler_period_us is 49; it must be from 50 to 60000000",
        ),
        (
            "vmprofiler_stack_frames = 41",
            "",
            "vmprofiler_stack_frames is 41; it must be from 1 to 40",
        ),
        ("boot_log_entries = 5000", "", "boot_log_entries is 5000"),
        ("log_pmu_counters = true", "", "log_pmu_counters needs a pool"),
        ("", "kind = 'sidekick'\nenable_pmu_virtualization = 1", "enable_pmu_virtualization needs"),
        ("", claim, "the platform has no uncore_pmu"),
        ("uncore_pmu = { address = 0x40000000, size = 4096 }", "", "uncore_pmu: device.address is"),
        (uncore, &second(claim), "is set for both \"a\" and \"b\"; only one VM may have it"),
        (uncore, &second(device), "device.address is already taken by \"a\""),
        ("log_size = '17M'", "", "log_size is 17825792 bytes; it must be at most 16777216"),
        (
            "cpus = 1\nsecure_log_size = '9M'",
            "",
            "secure_log_size is 9437184 bytes; it must be at most 8388608",
        ),
        ("log_size = '1M'\nsecure_log_size = '1M'", "", "secure_log_size needs exactly one"),
        ("log_size = -1", "", "log_size = -1"),
        ("log_size = '99999999999999G'", "", "expected a number of bytes"),
        ("log_sise = 0", "", "unknown field `log_sise`"),
        ("trace_mask = ['shed']", "", "trace_mask = ['shed']"),
        ("profile = 'prod'", "", "one of dev_nsr, debug_sr, prod_sr, prod_nsr, test_sr, test_nsr"),
        ("cpus = 0", "", "cpus is 0"),
        ("", "log_access = 'yes'", "log_access = 'yes'"),
        ("", "affinity = [2]", "[[vm]] number 1 (\"a\"): an entry of affinity is 2"),
        ("", "shares = 0", "shares is 0"),
        ("", "id = 65534", "id is 65534"),
        ("", "kind = 'sidekick'\nlog_access = true", "log_access needs kind = \"vm\""),
        (
            "",
            "kind = 'process'\ndevice = { address = 0x40900000, size = 4096 }",
            "device.address is",
        ),
        ("", "kind = 'process'\ndevice = { address = 0x9020000, size = 4096 }", "fw_cfg"),
        ("uncore_pmu = { address = 0x9010000, size = '68K' }", "", "fw_cfg"),
        ("", VM, "name is already taken"),
        ("", &two_claims, "device.address is already taken by \"a\""),
    ] {
        let error = format!("{:#}", Platform::parse(&format!("{top}\n{VM}{vm}")).unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}
