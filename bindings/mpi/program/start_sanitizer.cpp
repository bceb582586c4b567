// ThreadSanitizer must start before the constructors of any library. An ordinary program sees to that in its
// .preinit_array, which a shared object cannot have. So this is a library that the loader initializes first.
extern "C" [[gnu::weak]] void __tsan_init();

namespace {

[[gnu::constructor]] void start_sanitizer() {
    if (__tsan_init != nullptr) __tsan_init();
}

}  // namespace
