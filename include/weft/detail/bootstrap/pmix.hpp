// A client of PMIx, which Open MPI's mpirun and Slurm offer.
#pragma once

#include <weft/detail/api/owned.hpp>
#include <weft/detail/bootstrap/client.hpp>
#include <weft/detail/bootstrap/exit_monitor.hpp>

#include <pmix.h>

#include <memory>

namespace weft::detail {

class pmix_client final : public launcher_client {
public:
    pmix_client() {
        check(PMIx_Init(&self_, nullptr, 0), "PMIx_Init");
        size_ = static_cast<int>(get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32);
        constexpr std::string_view before_step = "slurm.pmix.";
        if (std::string_view(self_.nspace).starts_with(before_step))
            monitor_ = exit_monitor::for_slurm(static_cast<int>(self_.rank), exit_monitor::no_socket,
                                               self_.nspace + before_step.size());
    }

    int rank() const noexcept override { return static_cast<int>(self_.rank); }
    int size() const noexcept override { return size_; }

    [[gnu::cold]] void put(unsigned round, int index, byte_view own) override {
        pmix_value_t value{};
        value.type = PMIX_BYTE_OBJECT;
        value.data.bo = {const_cast<char*>(as_text(own).data()), own.size()};
        check(PMIx_Put(PMIX_GLOBAL, key_of(round, index).c_str(), &value), "PMIx_Put");
    }

    // The data is collected, so that a fetch needs nothing of another host.
    [[gnu::cold]] void fence() override {
        check(PMIx_Commit(), "PMIx_Commit");
        pmix_info_t collect{};
        const bool yes = true;
        PMIx_Info_load(&collect, PMIX_COLLECT_DATA, &yes, PMIX_BOOL);
        check(PMIx_Fence(nullptr, 0, &collect, 1), "PMIx_Fence");
    }

    [[gnu::cold]] byte_vector fetch(unsigned round, int rank, int index) override {
        const auto theirs =
            get(static_cast<pmix_rank_t>(rank), key_of(round, index).c_str(), PMIX_BYTE_OBJECT);
        const byte_view bytes = as_bytes({theirs->data.bo.bytes, theirs->data.bo.size});
        return {bytes.begin(), bytes.end()};
    }

    int program() override {
        return static_cast<int>(get(self_.rank, PMIX_APPNUM, PMIX_UINT32)->data.uint32);
    }

    [[gnu::cold]] void end_job(int status) noexcept override {
        if (PMIx_Abort(status, "", nullptr, 0) == PMIX_SUCCESS && monitor_) monitor_->dismiss();
    }

    void disband() noexcept override {
        if (monitor_) monitor_->dismiss();
    }

    void finalize() override {
        disband();
        PMIx_Finalize(nullptr, 0);
    }

private:
    static void release_value(pmix_value_t* value) noexcept { PMIX_VALUE_RELEASE(value); }

    static std::string key_of(unsigned round, int index) { return text("weft.", round, ".", index); }

    static void check(pmix_status_t status, const char* call) {
        if (status != PMIX_SUCCESS)
            raise(errc::bootstrap_failed, call, " failed: ", PMIx_Error_string(status));
    }

    owned<pmix_value_t, release_value> get(pmix_rank_t rank, const char* key, pmix_data_type_t type) const {
        pmix_proc_t process = self_;
        process.rank = rank;
        pmix_value_t* value = nullptr;
        check(PMIx_Get(&process, key, nullptr, 0, &value), "PMIx_Get");
        owned<pmix_value_t, release_value> held(value);
        if (value->type != type) raise(errc::bootstrap_failed, "PMIx gave ", key, " an unexpected type");
        return held;
    }

    pmix_proc_t self_{};
    int size_ = 0;
    owned<exit_monitor> monitor_;
};

}  // namespace weft::detail
