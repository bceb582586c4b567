// The only threads that weft starts: one for each endpoint, inside endpoint_set::run.
#pragma once

#include <weft/detail/function_ref.hpp>
#include <weft/runtime/process.hpp>

#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace weft::detail {

// Runs body(index, on_throw) on `count` threads. It calls on_throw() from the handler of what it throws.
[[gnu::cold]] inline void run_threads(process_base& process, int count,
                                      function_ref<void(int, function_ref<void()>)> body) {
    fate& job = process.shared.fate;
    std::mutex mutex;
    std::exception_ptr first;
    bool first_is_echo = false;

    // A rank may hear of an exception before the rank that threw it has unwound; its own error is an echo.
    const auto record = [&](int index) noexcept {
        const cause why = cause_of(std::current_exception());
        const bool echo = job.verdict() != nullptr && why.text.ends_with(job.verdict()->text);
        {
            const std::scoped_lock lock(mutex);
            if (!first || (first_is_echo && !echo)) first = std::current_exception(), first_is_echo = echo;
        }
        if (!echo)
            process.abort(
                text("world rank ", process.shared.process.first_rank + index, " threw: ", why.text));
    };

    const auto thread_main = [&](int index) noexcept {
        start_on_nth_cpu(process.shared.process.first_rank + index);
        try {
            body(index, [&] { record(index); });
        } catch (...) {
            record(index);
        }
        job.reason();  // if this thread halted the job, and then caught the exception itself
    };

    {
        std::vector<std::jthread> threads;
        threads.reserve(static_cast<std::size_t>(count));
        for (int index = 0; index < count; ++index) {
            try {
                try {
                    threads.emplace_back(thread_main, index);
                } catch (const std::system_error& failure) {
                    raise(errc::limit_exceeded, "run: no thread for endpoint ", index, " (", failure.what(),
                          "): raise `ulimit -u`");
                }
            } catch (...) {
                record(index);
                break;
            }
        }
    }
    if (first) std::rethrow_exception(first);
}

}  // namespace weft::detail
