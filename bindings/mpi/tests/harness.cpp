// The tests as an MPI program. Only rank 0 reports what has passed.
#define DOCTEST_CONFIG_IMPLEMENT
#define DOCTEST_CONFIG_NO_POSIX_SIGNALS  // ranks that are threads would share the handlers
#include "harness.hpp"

#include <cstdlib>

namespace test {

int rank(MPI_Comm in) {
    int found = -1;
    MPI_Comm_rank(in, &found);
    return found;
}

int size(MPI_Comm of) {
    int found = -1;
    MPI_Comm_size(of, &found);
    return found;
}

std::vector<int> ascending(int count, int first) {
    std::vector<int> all(static_cast<std::size_t>(count));
    std::iota(all.begin(), all.end(), first);
    return all;
}

outcome::outcome(int code) {
    std::array<char, MPI_MAX_ERROR_STRING> words{};
    int length = 0;
    MPI_Error_string(code, words.data(), &length);
    MPI_Error_class(code, &error_class);
    text = words.data();
}

doctest::String toString(const outcome& of) {
    return (std::to_string(of.error_class) + " (" + of.text + ")").c_str();
}

namespace {

// Keeps one case's messages from the wildcards of the one before.
struct separator : doctest::IReporter {
    explicit separator(const doctest::ContextOptions& /*options*/) {}

    void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override {
        MPI_Barrier(MPI_COMM_WORLD);
    }

    void report_query(const doctest::QueryData& /*query*/) override {}
    void test_run_start() override {}
    void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
    void test_case_start(const doctest::TestCaseData& /*which*/) override {}
    void test_case_reenter(const doctest::TestCaseData& /*which*/) override {}
    void test_case_exception(const doctest::TestCaseException& /*thrown*/) override {}
    void test_case_skipped(const doctest::TestCaseData& /*which*/) override {}
    void subcase_start(const doctest::SubcaseSignature& /*which*/) override {}
    void subcase_end() override {}
    void log_assert(const doctest::AssertData& /*assertion*/) override {}
    void log_message(const doctest::MessageData& /*message*/) override {}
};

REGISTER_LISTENER("separator", 1, separator);

}  // namespace
}  // namespace test

// WEFT_TEST_MULTIPLE asks for MPI_THREAD_MULTIPLE, which the suite "multiple" needs.
int main(int argc, char** argv) {
    const bool multiple = std::getenv("WEFT_TEST_MULTIPLE") != nullptr;  // NOLINT(concurrency-mt-unsafe)
    int provided = 0;
    MPI_Init_thread(&argc, &argv, multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    doctest::Context context(argc, argv);
    context.setOption("minimal", test::rank() != 0);
    if (!multiple) context.addFilter("test-suite-exclude", "multiple");
    const int status = context.run();
    MPI_Finalize();
    return status;
}
