/* Prints one digest of what the C library's stateful functions give for seeded random arguments. Each rank's
   must be that of the C library itself. */
#define _GNU_SOURCE
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static unsigned long digest;

static void add(long number) { digest = digest * 1000003 + (unsigned long)number; }

static void add_text(const char* text) {
    add(text != NULL);
    while (text != NULL && *text != 0) add(*text++);
}

static void scan_options(void) {
    static int flag;
    static char* words[] = {"-a",      "-b",     "-c",      "-ab",     "-acx",      "-bvalue",
                            "-x",      "-",      "--",      "file",    "other",     "",
                            "-W",      "--all",  "--al",    "--alpha", "--alp=1",   "--beta",
                            "--beta=", "--be=2", "--all=3", "--gamma", "--gamma=4", "--none",
                            "-all",    "-gam",   "-Wall",   "beta",    "--=",       "-:"};
    static const char* shorts[] = {"ab:c::", "+ab:c::", "-ab:c::", ":ab:", "+:b:", "aW;", ""};
    static const struct option longs[] = {
        {"all", no_argument, &flag, 7},          {"alpha", required_argument, NULL, 'A'},
        {"beta", required_argument, NULL, 'b'},  {"better", required_argument, NULL, 'b'},
        {"gamma", optional_argument, NULL, 'g'}, {NULL, 0, NULL, 0}};
    char* arguments[9] = {"program"};
    const int count = 1 + rand() % 8, form = rand() % 3;
    for (int i = 1; i < count; ++i) arguments[i] = words[rand() % COUNT(words)];
    const char* const known = shorts[rand() % COUNT(shorts)];
    optind = opterr = flag = 0;
    for (int found = 0, index = -1; found != -1;) {
        found = form == 0   ? getopt(count, arguments, known)
                : form == 1 ? getopt_long(count, arguments, known, longs, &index)
                            : getopt_long_only(count, arguments, known, longs, &index);
        add(found), add(optind), add(optopt), add(index), add(flag), add_text(optarg);
        if (found == 'a' && optind < count && strcmp(arguments[optind], "file") == 0) ++optind;
    }
    for (int i = 0; i < count; ++i) add_text(arguments[i]);
}

static void draw_numbers(void) {
    static int table[16];
    unsigned short state[7] = {1, 2, 3, 4, 5, 6, 7};
    char* const before = initstate(rand(), (char*)table, sizeof table);
    add(random());
    setstate(before);
    add(random()), add(lrand48()), add(mrand48()), add(drand48() * 1e9);
    lcong48(state);
    add(nrand48(state)), add(jrand48(state)), add(erand48(state) * 1e9), add(*seed48(state));
    srand48(rand());
}

static void split_a_date(void) {
    const time_t moment = rand();
    add(gmtime(&moment)->tm_yday), add_text(asctime(localtime(&moment)));
    for (char* word = strtok(ctime(&moment), " :"); word != NULL; word = strtok(NULL, " :")) add_text(word);
}

int main(void) {
    for (int round = 0; round < 20000; ++round) scan_options(), draw_numbers(), split_a_date();
    printf("%lx\n", digest);
    return 0;
}
