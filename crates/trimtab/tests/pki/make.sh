#!/usr/bin/env bash
# Makes the certificates of behaviour/credentials/. Each file holds a chain and its key. The keys are for tests only.
# It needs OpenSSL 3.0 or 3.1, since later releases sign no X.509 v1 certificate this way.
set -euo pipefail
out=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

names="subjectAltName = DNS:localhost, DNS:api.corp.example, IP:127.0.0.1, IP:0.0.0.0"
is_ca="basicConstraints = critical, CA:TRUE"
touch index
cat >openssl.cnf <<END
[ca]
default_ca = issuing
[issuing]
database = index
new_certs_dir = .
serial = serial
rand_serial = yes
unique_subject = no
policy = policy
[policy]
organizationName = optional
commonName = supplied
[authority]
$is_ca
[last-authority]
$is_ca, pathlen:0
[constrained]
$is_ca
nameConstraints = critical, permitted;DNS:other.example
[not-for-signing]
$is_ca
keyUsage = digitalSignature
[leaf]
$names
basicConstraints = CA:FALSE
extendedKeyUsage = serverAuth, clientAuth
[ca-leaf]
$names
$is_ca
[any-purpose]
$names
extendedKeyUsage = anyExtendedKeyUsage
[other-purpose]
$names
$is_ca
extendedKeyUsage = codeSigning
[critical]
$names
$is_ca
2.999.1 = critical, ASN1:NULL
END

# certificate NAME ISSUER EXTENSIONS, with the variables key, digest and years. No extensions make it X.509 v1.
certificate() {
    local name=$1 issuer=$2 extensions=${3:-} subject=/O=pilots/CN=ann valid=2021-2119 signer=(-cert "$2.crt")
    [[ $name = *-ca ]] && subject=/CN=$name valid=2020-2120
    [[ $name = "$issuer" ]] && signer=(-selfsign)
    valid=${years:-$valid}
    case ${key:-p256} in
    rsa*) openssl genrsa -traditional -out "$name.key" "${key#rsa}" ;;
    p256) openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$name.key" ;;
    p*) openssl ecparam -genkey -name "secp${key#p}r1" -out "$name.key" ;;
    esac
    openssl req -new -key "$name.key" -subj "${asked:-$subject}" -out "$name.csr"
    openssl ca -config openssl.cnf -batch -notext -in "$name.csr" -out "$name.crt" -md "${digest:-sha256}" \
        "${signer[@]}" -keyfile "$issuer.key" ${extensions:+-extensions "$extensions"} \
        -startdate "${valid%-*}0101000000Z" -enddate "${valid#*-}0101000000Z" 2>log || { cat log >&2 && exit 1; }
    cp "$name.crt" "$name.chain"
    # A chain leaves out its root.
    if [[ -e $issuer.is-issued ]]; then cat "$issuer.chain" >>"$name.chain"; fi
    if [[ $name != "$issuer" ]]; then touch "$name.is-issued"; fi
    cat "$name.chain" "$name.key" >"$out/$name.pem"
}

for kind in p256 p256-sha512 p384-sha512 p521-sha512 p521-sha256 rsa1024 rsa2560-sha384 rsa8192; do
    IFS=- read -r key digest <<<"$kind"
    certificate "$kind-ca" "$kind-ca" authority
    certificate "$kind" "$kind-ca" leaf
    cat "$kind.csr" >>"$out/$kind.pem"
done
unset key digest

key=rsa2048 certificate v1-ca v1-ca
key=rsa2048 certificate v1 v1-ca
cat v1.csr >>"$out/v1.pem"
certificate of-v1 v1-ca leaf

certificate self-signed self-signed ca-leaf
years=2021-2022 certificate self-signed-expired self-signed-expired ca-leaf
years=2021-2022 certificate expired p256-ca leaf
for extensions in ca-leaf any-purpose other-purpose critical; do
    certificate "$extensions" p256-ca "$extensions"
done

certificate middle-ca p256-ca last-authority
certificate v1-below middle-ca
certificate leaf-below middle-ca leaf
certificate ca-leaf-below middle-ca ca-leaf
certificate low-ca middle-ca authority
certificate too-low low-ca ca-leaf

# Their issuers may not issue them.
asked=/CN=eve certificate of-leaf p256 leaf
asked=/CN=eve certificate ca-leaf-of-leaf p256 ca-leaf
asked=/CN=eve certificate v1-of-v1 v1
years=2020-2022 certificate expired-ca expired-ca authority
certificate of-expired expired-ca leaf
certificate ca-leaf-of-expired expired-ca ca-leaf
for extensions in constrained not-for-signing; do
    certificate "$extensions-ca" "$extensions-ca" "$extensions"
    certificate "of-$extensions" "$extensions-ca" leaf
    certificate "ca-leaf-of-$extensions" "$extensions-ca" ca-leaf
done

cat >teletex.cnf <<END
[req]
prompt = no
utf8 = yes
string_mask = MASK:0x4
distinguished_name = subject
attributes = attributes
req_extensions = extensions
[subject]
CN = ann
[attributes]
challengePassword = Zoë
[extensions]
subjectAltName = critical, RID:2.999.2, DNS:ann.example
END
openssl req -new -config teletex.cnf -key p256.key -out "$out/teletex-password.pem"
openssl ec -in p256.key -no_public 2>log | cat p256.crt - >"$out/p256-without-public-half.pem"
