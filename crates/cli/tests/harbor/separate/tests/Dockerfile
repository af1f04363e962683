FROM localhost/loopyard-test:1
COPY test.sh /tests/test.sh
RUN touch /only-the-verifier
