#include "tools/crash/group/frame_class.h"

#include "symbolize/result.h"
#include "tools/crash/file_names.h"
#include "tools/crash/group/rules.h"
#include "tools/crash/log/pattern.h"

/* clang-format off */
static const char *const runtime_libraries[] = {
    "libstdc++", "libc++*", "libgcc_s", "libunwind*", "[vdso]", "linux-vdso*", "libstd-*",
    "libasan", "libtsan", "libubsan", "liblsan", "libhwasan", "libclang_rt",
    "libglog", "libng-log", "libabsl_log*", "libabsl_raw_logging*", "libabsl_failure_signal*", NULL,
};

/* The source files of these in glibc, musl and bionic. */
static const char *const libc_sources[] = {
    "*stdlib/abort.c", "*sysdeps/*", "*src/exit/abort.c", "*src/signal/raise.c", "*libc/bionic/*", NULL,
};

/* Go's tracebacks have runtime.gopanic under the name that the source calls it by. */
static const char *const go_panic_sources[] = {"*runtime/panic.go", NULL};

/* C does not keep a program from having static functions of these names. */
static const char *const libc_reporters[] = {
    "abort", "raise", "gsignal", "kill", "tgkill", "pthread_kill", NULL,
};

static const char *const reporters[] = {
    /* C and C++ */
    "__GI_abort", "__GI_raise", "__GI_kill", "__pthread_kill*",
    "__cxa_throw", "__cxa_rethrow", "__cxa_pure_virtual", "__clang_call_terminate",
    /* Rust */
    "core::panicking::*", "rust_begin_unwind", "rust_panic", "__rustc::rust_*",
    "alloc::alloc::handle_alloc_error*",
    "core::result::unwrap_failed*", "core::option::unwrap_failed*", "core::option::expect_failed*",
    /* Go */
    "runtime.gopanic", "runtime.throw", "runtime.fatal",
    /* CHECK and LOG(FATAL), of glog, abseil and the many that copy them */
    "google::LogMessage::*", "google::RawLog__", "absl::*log_internal::*",
    "absl::*raw_logging_internal::*", "absl::*internal_statusor::*", "absl::*base_internal::Throw*",
    "logging::CheckError::*", "logging::CheckFailure", "ray::RayLog::~RayLog",
    "arrow::util::ArrowLog::~ArrowLog", "rtc::webrtc_checks_impl::*", "c10::detail::torch*Fail",
    "folly::detail::safe_assert_terminate*", "boost::throw_exception*", "boost::stacktrace::*",
    "llvm::report_fatal_error", "llvm::llvm_unreachable_internal", "V8_Fatal", "node::Assert",
    "node::Abort", "node::OOMErrorHandler", "node::OnFatalError", "v8::Utils::Report*",
    "v8::internal::*FatalProcessOutOfMemory", "c10::Error::Error", "backward::*",
    "g_log", "g_logv", "g_log_structured*", "g_assertion_message*",
    "QMessageLogger::fatal", "qt_assert", "qt_assert_x", "__android_log_assert",
    "ceph::__ceph_assert*", "ceph::__ceph_abort*", "ut_dbg_assertion_failed", "my_abort", "my_server_abort",
    "ExceptionalCondition", "_serverAssert*", "_serverPanic", NULL,
};

static const char *const reporting_destructors[] = {
    "*~LogMessage", "*~LogMessageFatal", "*~ErrnoLogMessage", "*~Win32ErrorLogMessage", NULL,
};

/* Names in "std::", of C++ or Rust, are in no other list. They are most of a typical stack. */
static const char *const std_reporters[] = {
    "terminate", "rethrow_exception", "__throw_*", "__*::__throw_*", "panicking::begin_panic*",
    "panicking::rust_panic*", "panic::panic_any*", "panic::resume_unwind", "process::abort", NULL,
};

static const char *const std_checks[] = {
    "__glibcxx_assert_fail", "__*::__libcpp_verbose_abort", NULL,
};

static const char *const checks[] = {
    "__assert*", "__GI___assert*", "__stack_chk_fail*", "__chk_fail", "__GI___chk_fail",
    "boost::assertion_failed*",
    "__asan_report_*", "__ubsan_handle_*", "__hwasan_tag_mismatch*", "__msan_warning*", NULL,
};

static const char *const traps[] = {
    "__restore_rt", "__kernel_rt_sigreturn", "runtime.sigpanic", "runtime.morestack", NULL,
};

/* For programs that have the runtime linked in. */
static const char *const runtime_functions[] = {
    "__interceptor_*", "___interceptor_*", "__asan*", "__hwasan*", "__lsan*", "__msan*", "__tsan*",
    "__ubsan*", "__sanitizer*", "printf_common", "MemcmpInterceptorCommon",
    "__libc_*", "__GI_*", "__restore_sigs", "__*_sse*", "__*_avx*", "__*_evex*", "_int_malloc", "_int_free*",
    "_int_realloc", "malloc_printerr", "malloc_consolidate", "munmap_chunk", "__fortify_fail",
    "malloc", "calloc", "realloc", "free", "aligned_alloc", "posix_memalign", "strdup", "strndup",
    "memcpy", "memmove", "memset", "memcmp", "bcmp", "memchr", "strlen", "strnlen", "strcpy",
    "strncpy", "strcat", "strncat", "strcmp", "strncmp", "strchr", "strrchr", "strstr",
    "printf", "fprintf", "sprintf", "snprintf", "vprintf", "vfprintf", "vsprintf", "vsnprintf",
    "operator new*", "operator delete*", "__cxxabiv1::*", "__gnu_cxx::__verbose_terminate_handler",
    "_Unwind_*", "__gxx_personality*", "__cxa_call_*", "backtrace", "_start", "start_thread",
    "__rust_alloc*", "__rust_start_panic", "__rustc::*", "__rdl_*", "__rg_*", "runtime.*", "internal/runtime/*",
    "folly::symbolizer::*", "google::*FailureSignalHandler", "absl::*AbslFailureSignalHandler",
    "llvm::sys::PrintStackTrace", "llvm::sys::RunSignalHandlers", "Envoy::SignalAction::*",
    "my_print_stacktrace", "print_fatal_signal", "handle_fatal_signal",
    "runtime/debug.Stack", "runtime/debug.PrintStack",
    "log.Panic*", "log.(*Logger).Panic*", "sync.fatal", "internal/sync.fatal", NULL,
};

static const char *const standard_sources[] = {
    "*/include/c++/*", "*library/core/src/*", "*library/alloc/src/*", "*library/std/src/*", NULL,
};

static const char *const rust_crates[] = {
    "core::*", "alloc::*", "<core::*", "<alloc::*", "<std::*", NULL,
};

static const char *const kernel_headers[] = {"*include/linux/*", "*include/asm*", NULL};

static const char *const kernel_watchdogs[] = {
    "watchdog_timer_fn", "watchdog_overflow_callback", "watchdog_hardlockup_check",
    "rcu_sched_clock_irq", "rcu_check_callbacks", "nmi_cpu_backtrace", NULL,
};

static const char *const kernel_tracers[] = {
    "dump_stack*", "__dump_stack", "show_stack", "dump_backtrace*", "unwind_backtrace",
    "panic", "vpanic", "nmi_panic", "check_panic_on_warn", "die", "__warn*", "warn_slowpath_*",
    "report_bug", "handle_bug", "bug_handler", "do_trap_break", "__stack_chk_fail",
    "kasan_report*", "__kasan_*", "kasan_check_range", "__asan_*", "__hwasan_*", "__ubsan_handle_*",
    "kmsan_report", "__msan_*", "__schedule_bug", "__might_resched", "*__might_sleep",
    "__might_fault", "refcount_warn_saturate", "__list_*_valid*", "fortify_panic",
    "__fortify_*", "usercopy_abort", "__check_object_size", "lockdep_rcu_suspicious",
    "__lock_acquire", "warn_alloc", "out_of_memory", "rust_begin_unwind", "rust_helper_BUG", NULL,
};

static const char *const kernel_traps[] = {
    "asm_sysvec_*", "asm_common_interrupt", "apic_timer_interrupt", "ret_from_intr",
    "end_repeat_nmi", "el1h_64_irq", "el1_irq", "__irq_svc", "ret_from_exception", NULL,
};

/* The scheduler and all the ways to wait, the entries of exceptions, and what any code calls. */
static const char *const kernel_runtime[] = {
    "__schedule*", "schedule", "schedule_timeout*", "schedule_preempt_disabled",
    "schedule_hrtimeout*", "schedule_rtlock", "io_schedule*", "preempt_schedule*", "*_cond_resched",
    "context_switch", "__switch_to*", "finish_task_switch", "msleep*", "usleep_range*",
    "mutex_lock*", "__mutex_lock*", "rt_mutex_*", "__rt_mutex_*", "__ww_mutex_lock*", "rwsem_down_*",
    "down", "down_read*", "down_write*", "down_killable", "down_interruptible", "down_timeout",
    "__down*", "___down*", "percpu_rwsem_wait", "percpu_down_*", "__percpu_down_read",
    "wait_for_completion*", "*wait_for_common*", "bit_wait*", "__wait_on_bit*",
    "out_of_line_wait_on_bit*", "wait_woken", "folio_wait_bit*", "wait_on_page_bit*",
    "_raw_*lock*", "do_raw_*lock", "*queued_spin_lock_slowpath", "lock_acquire",
    "exc_*", "asm_exc_*", "invalid_op", "do_invalid_op", "do_error_trap", "brk_handler",
    "do_debug_exception", "el1_dbg", "el1h_64_sync*", "handle_exception",
    "memcpy*", "__memcpy*", "memmove", "__memmove", "memset*", "__memset", "strlen", NULL,
};
/* clang-format on */

static bool is_runtime_library(struct st_classifier *classifier, const struct st_text *path)
{
    if (path != classifier->runtime_library) {
        if (!st_is_libc(path) &&
            !st_is_listed(st_base_name(st_text_slice(path)).text, runtime_libraries)) {
            return false;
        }
        classifier->runtime_library = path;
    }
    return path;
}

/* A C++ program may have a namespace "core", but its names have parameters. */
static bool is_standard(const struct symtrail_frame *function)
{
    struct st_slice name = st_text_slice(st_frame_function(function));
    if (st_slice_starts(name, "std::") || st_slice_starts(name, "absl::")) {
        return true;
    }
    return function->file ? st_is_listed(function->file, standard_sources)
                          : st_is_listed(name.text, rust_crates) && !st_find(name, "(");
}

/* The function that the frame's inlined ones are part of. */
static const struct symtrail_frame *outermost(const struct symtrail_frame *function)
{
    while (function->caller) {
        function = function->caller;
    }
    return function;
}

/* Go's "abort.run" is in a package of that name, and C++'s "raise(Event)" is not C's. */
static bool has_libc_reporter_name(const char *name)
{
    return st_is_listed(name, libc_reporters) && !strpbrk(name, "(.");
}

static enum st_frame_class class_by_name(const char *name, bool is_in_runtime)
{
    bool is_std = name && strncmp(name, "std::", strlen("std::")) == 0;
    const char *rest = is_std ? name + strlen("std::") : name;
    if (!is_std && st_is_listed(name, traps)) {
        return ST_CLASS_TRAP;
    }
    if (st_is_listed(rest, is_std ? std_checks : checks)) {
        return ST_CLASS_CHECK;
    }
    if (st_is_listed(rest, is_std ? std_reporters : reporters) ||
        (name && st_is_listed(strchr(name, '~'), reporting_destructors))) {
        return ST_CLASS_REPORTER;
    }
    return is_in_runtime || (!is_std && st_is_listed(name, runtime_functions)) ? ST_CLASS_RUNTIME
                                                                               : ST_CLASS_PROGRAM;
}

static enum st_frame_class user_class(struct st_classifier *classifier,
                                      const struct st_crash_frame *frame,
                                      const struct symtrail_frame *function)
{
    const char *name = function->function;
    const struct st_text *module = st_result_module(&frame->result);
    if (frame->is_signal_return) {
        return ST_CLASS_TRAP;
    }
    if (st_is_nowhere(frame)) {
        return ST_CLASS_RUNTIME;
    }
    if (st_is_listed(function->file, go_panic_sources) && st_slice_is(st_slice_of(name), "panic")) {
        return ST_CLASS_REPORTER;
    }
    if (has_libc_reporter_name(name)) {
        return st_is_libc(module) || st_is_listed(function->file, libc_sources) ? ST_CLASS_REPORTER
               : function->file                                                 ? ST_CLASS_PROGRAM
                                : ST_CLASS_MAYBE_LIBC;
    }

    enum st_frame_class kind = class_by_name(name, is_runtime_library(classifier, module));
    if (kind != ST_CLASS_PROGRAM) {
        return kind;
    }
    if (function->caller &&
        class_by_name(outermost(function)->function, false) != ST_CLASS_PROGRAM) {
        return ST_CLASS_RUNTIME;
    }
    return is_standard(function) ? ST_CLASS_STANDARD_LIBRARY : ST_CLASS_PROGRAM;
}

static enum st_frame_class kernel_class(const struct symtrail_frame *function)
{
    const char *name = outermost(function)->function;
    return st_is_listed(name, kernel_traps)               ? ST_CLASS_TRAP
           : st_is_listed(name, kernel_watchdogs)         ? ST_CLASS_REPORTER
           : st_is_listed(name, kernel_tracers)           ? ST_CLASS_TRACER
           : st_is_listed(name, kernel_runtime)           ? ST_CLASS_RUNTIME
           : st_is_listed(function->file, kernel_headers) ? ST_CLASS_STANDARD_LIBRARY
                                                          : ST_CLASS_PROGRAM;
}

enum st_frame_class st_classify(struct st_classifier *classifier,
                                const struct st_crash_frame *frame,
                                const struct symtrail_frame *function)
{
    static const enum st_frame_class by_action[] = {
        [ST_RULE_SKIP] = ST_CLASS_RUNTIME,
        [ST_RULE_REPORT] = ST_CLASS_REPORTER,
        [ST_RULE_KEEP] = ST_CLASS_PROGRAM,
    };
    enum st_rule_action action = st_rule_for_function(classifier->rules, frame, function);
    if (action != ST_RULE_NONE) {
        return by_action[action];
    }
    return classifier->is_kernel ? kernel_class(function) : user_class(classifier, frame, function);
}

enum st_frame_class st_classify_coarsely(struct st_classifier *classifier,
                                         const struct st_crash_frame *frame,
                                         const struct symtrail_frame *function)
{
    if (!classifier->rules && is_runtime_library(classifier, st_result_module(&frame->result))) {
        return ST_CLASS_RUNTIME;
    }
    enum st_frame_class kind = st_classify(classifier, frame, function);
    return kind == ST_CLASS_MAYBE_LIBC                                     ? ST_CLASS_PROGRAM
           : kind == ST_CLASS_PROGRAM || kind == ST_CLASS_STANDARD_LIBRARY ? kind
                                                                           : ST_CLASS_RUNTIME;
}
