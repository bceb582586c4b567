// A rank's own random numbers, tokens and times. They are the C library's, by its reentrant functions.
#include "copy.hpp"

#include <cstring>

using weft_mpi::own_copy;

namespace {

// Threads may share rand() and random().
auto with_generator(auto use) noexcept {
    weft_mpi::program_copy& own = own_copy();
    ::pthread_mutex_lock(&own.random_mutex);
    if (own.random.state == nullptr)
        ::initstate_r(1, own.random_table.data(), own.random_table.size(), &own.random);
    const auto result = use(&own.random);
    ::pthread_mutex_unlock(&own.random_mutex);
    return result;
}

// Returns the table that it replaces, whose first word is not part of the state.
char* change_table(auto change) noexcept {
    return with_generator([&](random_data* generator) {
        auto* const before = reinterpret_cast<char*>(generator->state - 1);
        return change(generator) == 0 ? before : nullptr;
    });
}

int next_random() noexcept {
    return with_generator([](random_data* generator) {
        std::int32_t number = 0;
        ::random_r(generator, &number);
        return number;
    });
}

void seed_random(unsigned seed) noexcept {
    with_generator([&](random_data* generator) { return ::srandom_r(seed, generator); });
}

template <class Number>
Number next48(auto draw, auto... state) noexcept {
    Number number{};
    draw(state..., &own_copy().random48, &number);
    return number;
}

char* text_of(const std::tm* time) noexcept {
    return time != nullptr ? ::asctime_r(time, own_copy().time_text.data()) : nullptr;
}

// Unlike localtime_r(), localtime() notices a change of TZ.
std::tm* local(const std::time_t* time) noexcept {
    ::tzset();
    return ::localtime_r(time, &own_copy().time);
}

}  // namespace

WEFT_MPI_REPLACEMENT int rand() noexcept { return next_random(); }
WEFT_MPI_REPLACEMENT long random() noexcept { return next_random(); }
WEFT_MPI_REPLACEMENT void srand(unsigned seed) noexcept { seed_random(seed); }
WEFT_MPI_REPLACEMENT void srandom(unsigned seed) noexcept { seed_random(seed); }

WEFT_MPI_REPLACEMENT char* initstate(unsigned seed, char* table, std::size_t size) noexcept {
    return change_table([&](random_data* generator) { return ::initstate_r(seed, table, size, generator); });
}

WEFT_MPI_REPLACEMENT char* setstate(char* table) noexcept {
    return change_table([&](random_data* generator) { return ::setstate_r(table, generator); });
}

WEFT_MPI_REPLACEMENT double drand48() noexcept { return next48<double>(::drand48_r); }
WEFT_MPI_REPLACEMENT long lrand48() noexcept { return next48<long>(::lrand48_r); }
WEFT_MPI_REPLACEMENT long mrand48() noexcept { return next48<long>(::mrand48_r); }
WEFT_MPI_REPLACEMENT double erand48(unsigned short state[3]) noexcept {
    return next48<double>(::erand48_r, state);
}
WEFT_MPI_REPLACEMENT long nrand48(unsigned short state[3]) noexcept {
    return next48<long>(::nrand48_r, state);
}
WEFT_MPI_REPLACEMENT long jrand48(unsigned short state[3]) noexcept {
    return next48<long>(::jrand48_r, state);
}
WEFT_MPI_REPLACEMENT void srand48(long seed) noexcept { ::srand48_r(seed, &own_copy().random48); }
WEFT_MPI_REPLACEMENT void lcong48(unsigned short terms[7]) noexcept {
    ::lcong48_r(terms, &own_copy().random48);
}

WEFT_MPI_REPLACEMENT unsigned short* seed48(unsigned short seed[3]) noexcept {
    ::seed48_r(seed, &own_copy().random48);
    return own_copy().random48.__old_x;
}

WEFT_MPI_REPLACEMENT char* strtok(char* text, const char* separators) noexcept {
    return text != nullptr || own_copy().next_token != nullptr
               ? ::strtok_r(text, separators, &own_copy().next_token)
               : nullptr;
}

WEFT_MPI_REPLACEMENT std::tm* gmtime(const std::time_t* time) noexcept {
    return ::gmtime_r(time, &own_copy().time);
}
WEFT_MPI_REPLACEMENT std::tm* localtime(const std::time_t* time) noexcept { return local(time); }
WEFT_MPI_REPLACEMENT char* asctime(const std::tm* time) noexcept { return text_of(time); }
WEFT_MPI_REPLACEMENT char* ctime(const std::time_t* time) noexcept { return text_of(local(time)); }
